package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"braid/parser"
	"braid/planner"
	"braid/storage"
)

func sameName(a, b string) bool { return stateName(a) == stateName(b) }

// definition is what the state folder holds of a pipeline beside its state.
type definition struct {
	Plan    *planner.Plan
	History planner.History `json:",omitzero"`
	// Owner is the project that last ran it. Two environments may read the same topics, so
	// nothing else would keep one from going on where the other has stopped.
	Owner owner `json:",omitzero"`
}

// check goes before any use of a definition that was stored.
func (d definition) check() error {
	if err := d.Plan.Check(); err != nil {
		return err
	}
	return d.History.Check(d.Plan)
}

// unreadable refuses to store a plan that would fail its check at the next start.
func unreadable(err error) error {
	return fmt.Errorf("a fault in braid, which we would like to hear of: it could not read its own plan back: %w", err)
}

// foreignTo gives a reason why a project may not go on from the state, or nothing.
func (d definition) foreignTo(by owner) (reason string) {
	if d.Owner == by || d.Owner == (owner{}) || by == (owner{}) {
		return ""
	}
	return fmt.Sprintf("its state is that of %s, and each environment needs its own --state", d.Owner)
}

// stateName folds a name as the planner does.
func stateName(pipeline string) string { return strings.ToLower(pipeline) }

func loadDefinition(store *storage.Store, name string) (stored definition, found bool, err error) {
	encoded, found, err := store.Definition(name)
	if found {
		if stored, err = decodeDefinition(encoded); err != nil {
			return stored, false, fmt.Errorf("%w: the plan of %s: %w", storage.ErrCorrupt, name, err)
		}
	}
	return stored, found, err
}

func decodeDefinition(encoded []byte) (stored definition, _ error) {
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return stored, err
	}
	return stored, stored.check()
}

// orders are what a pipeline is to do once, as it starts.
type orders struct {
	reset, purge, retry bool
	// resetIfNew finishes a RESET that dropped the state, but may not have cleared the group.
	resetIfNew bool
	// reject and resend each name a block by its token, and forget a table by its memo's id.
	reject, resend, forget string
}

// add takes a command that acts as its pipeline starts.
func (o *orders) add(c *parser.Command) error {
	switch c.Verb {
	case parser.Retry:
		o.retry = true
	case parser.Purge:
		if o.retry {
			return c.Errorf("PURGE cannot follow RETRY in one script").Hintf("look at what the retry leaves, then purge")
		}
		o.purge = true
	default:
		id := map[parser.Verb]*string{parser.RejectBlock: &o.reject, parser.ResendBlock: &o.resend, parser.ForgetTable: &o.forget}[c.Verb]
		if *id != "" && *id != c.ID {
			return c.Errorf("the pipeline %q is already given a %s", c.Name.Text, c.Verb).Hintf("give one at a time")
		}
		if *id = c.ID; o.reject != "" && o.reject == o.resend {
			return c.Errorf("a block cannot be both rejected and sent again").Hintf("keep one of the two commands")
		}
	}
	return nil
}

// orderVerbs are those that add takes.
var orderVerbs = []parser.Verb{parser.Retry, parser.Purge, parser.RejectBlock, parser.ResendBlock, parser.ForgetTable}

func (p *pipeline) follow(o orders) {
	if p.orders = o; o.retry {
		p.retrial = &retrial{done: make(chan struct{})}
	}
}

// resume runs a pipeline on its state in the state folder.
func (e *Engine) resume(ctx context.Context, p *pipeline, connections *connections, by owner) error {
	if e.peers != nil {
		return e.peers.work(ctx, p, connections)
	}
	reset := p.orders.reset
	if p.orders.resetIfNew {
		_, hasState, err := e.store.Definition(stateName(p.plan.Name))
		if reset = !hasState; err != nil {
			return err
		}
	}
	if reset {
		if err := e.reset(ctx, p, connections); err != nil {
			return ignoreCancel(ctx, err)
		}
	}
	if err := p.replayIfAsked(ctx, e.store, connections); err != nil {
		return p.conclude(ctx, false, err)
	}
	state, err := p.openStateFor(ctx, e.store, by)
	if err != nil {
		return p.conclude(ctx, false, err)
	}
	return p.run(ctx, state)
}

// openStateFor is openState that refuses another project's state, and marks it as this one's.
func (p *pipeline) openStateFor(ctx context.Context, store *storage.Store, by owner) (*storage.Pipeline, error) {
	if err := p.plan.Check(); err != nil {
		return nil, unreadable(err)
	}
	name := stateName(p.plan.Name)
	stored, _, err := loadDefinition(store, name)
	if err != nil {
		return nil, err
	} else if reason := stored.foreignTo(by); reason != "" {
		return nil, fmt.Errorf("it needs a reset, since %s", reason)
	}
	state, err := p.openState(ctx, store)
	if err != nil || by == (owner{}) {
		return state, err
	}
	if stored, _, err = loadDefinition(store, name); err != nil || stored.Owner == by {
		return state, err
	}
	stored.Owner = by
	encoded, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	return state, state.Redefine(name, encoded)
}

// reset forgets a pipeline. The group goes first: a crash in between then leaves a
// state with no group, which resumes, and not a group with no state, which stops.
func (e *Engine) reset(ctx context.Context, p *pipeline, connections *connections) error {
	stored, found, err := loadDefinition(e.store, stateName(p.plan.Name))
	if err != nil && !errors.Is(err, storage.ErrCorrupt) {
		return err
	}
	stateID, err := e.store.StateID(stateName(p.plan.Name))
	if err != nil && !errors.Is(err, storage.ErrCorrupt) {
		return err
	}
	if found && needsEmptyTarget(p.plan) {
		// The state stays for as long as the table has the rows that go with it.
		to := destinationsOf(p.plan)[0]
		to.fresh = true
		if err := p.retry(ctx, targetName(to.Target), func() error { return connections.checkSink(ctx, to) }); err != nil {
			return err
		}
	}
	err = p.retry(ctx, "group "+p.plan.Options.Group, func() error {
		if found {
			if err := connections.clearGroup(ctx, stored.Plan, stateID); err != nil {
				return err
			}
		}
		return connections.clearGroup(ctx, p.plan, "")
	})
	if err != nil {
		return err
	}
	p.monitor.notify(false, "reset: %s", resetNote(p.plan))
	return e.store.DropPipeline(ctx, stateName(p.plan.Name))
}

// resetNote says what a pipeline that starts over writes again.
func resetNote(plan *planner.Plan) string {
	var starts []string
	for _, source := range plan.Sources {
		from := "its start"
		switch k := source.Kafka; {
		case k == nil:
		case k.Start == planner.AtTime:
			from = k.StartTime.UTC().Format(time.RFC3339)
		case k.Start == planner.Latest:
			from = "its present end"
		default:
			from = "its oldest record"
		}
		starts = append(starts, source.Name+" from "+from)
	}
	if needsEmptyTarget(plan) {
		return fmt.Sprintf("it reads %s, and needs the table of %s to be empty", strings.Join(starts, " and "), targetName(plan.Target))
	}
	if plan.OverTables() && plan.Target.Kind == planner.ClickHouse {
		return fmt.Sprintf("it reads %s, and runs only if %s has been emptied", strings.Join(starts, " and "), targetName(plan.Target))
	}
	return fmt.Sprintf("it reads %s; rows that %s already has stay there, and those that these records give are written again",
		strings.Join(starts, " and "), targetName(plan.Target))
}

func ignoreCancel(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// runOnScratch runs a pipeline that keeps nothing between runs.
func (p *pipeline) runOnScratch(ctx context.Context) (err error) {
	store, err := storage.OpenScratch(p.config.memory.total / 4)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	state, err := p.openState(ctx, store)
	if err != nil {
		return err
	}
	p.scratch = true
	return p.run(ctx, state)
}
