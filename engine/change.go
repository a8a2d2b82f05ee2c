package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"braid/connectors"
	"braid/planner"
	"braid/storage"
)

// A pipeline goes on under a new plan in these steps, whoever asks for it.
//
//  1. The old run ends with an epoch, so the state is at one set of positions.
//  2. The new plan's sources and targets are checked, and the outbox is drained under
//     the old plan unless the new one writes the same columns to the same place.
//  3. One synced write stores the new plan, with the history that says how to read the
//     rows held and which tables to read again.
//
// A crash before 3 leaves the old plan's state, which either plan can go on from. After
// it there is only the new plan's, and a table's second reading resumes like any other.
// TestChangesUnderTraffic kills the binary around these steps.

// assess says what it takes for a plan to go on from the state under its name.
func assess(store *storage.Store, plan *planner.Plan, by owner) (planner.Change, error) {
	stored, found, err := loadDefinition(store, stateName(plan.Name))
	if !found {
		return planner.Change{}, err
	} else if reason := stored.foreignTo(by); reason != "" {
		return planner.Change{Reset: reason}, nil
	}
	epoch, err := store.Epoch(stateName(plan.Name))
	if err != nil || isDispensable(stored.Plan, epoch) {
		return planner.Change{}, err
	}
	return planner.Compare(stored.Plan, plan), nil
}

// assess goes by the cluster's state where there is one.
func (e *Engine) assess(store *storage.Store, plan *planner.Plan, by owner) (planner.Change, error) {
	if e.peers != nil {
		if s, err := e.peers.read(); err != nil {
			return planner.Change{}, err
		} else if d := s.Pipelines[stateName(plan.Name)]; d != nil && d.started() {
			return s.assess(plan, by), nil
		}
	}
	return assess(store, plan, by)
}

// isDispensable reports whether a state may be dropped without a reset. Its first epoch
// only says where the sources begin, which counts if that is in the middle of a topic.
func isDispensable(plan *planner.Plan, epoch uint64) bool {
	return epoch == 0 || epoch == 1 && !slices.ContainsFunc(plan.Sources, func(s planner.Source) bool {
		return s.Kafka != nil && (s.Kafka.Start == planner.Latest || s.Kafka.Start == planner.AtTime)
	})
}

// assessDraft is assess for a draft's pipeline, whose connections may have changed too.
func (e *Engine) assessDraft(ctx context.Context, store *storage.Store, d *draft, o *object) (planner.Change, error) {
	change, err := e.assess(store, o.plan, o.Owner)
	if err != nil || change.Reset != "" {
		return change, err
	}
	if reason := e.movedTopic(ctx, e.connections(d.names), o.plan); reason != "" {
		return planner.Change{Reset: reason}, nil
	}
	return change, nil
}

// movedTopic gives a reason for a reset if new brokers have another topic under a name that
// a pipeline has positions in. Those that do not answer are left to probe.
func (e *Engine) movedTopic(ctx context.Context, next *connections, plan *planner.Plan) (reason string) {
	running := e.find(plan.Name)
	if running == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for i, counts := range running.monitor.counts().Sources {
		source := &running.plan.Sources[i]
		if !slices.ContainsFunc(plan.Sources, func(s planner.Source) bool { return sameTopic(s.Kafka, source.Kafka) }) {
			continue
		}
		was, _ := e.current().names.Connection(source.Kafka.Connection)
		is, _ := next.catalog.Connection(source.Kafka.Connection)
		var stored connectors.Position
		if slices.Equal(was.Brokers, is.Brokers) || json.Unmarshal(counts.Position, &stored) != nil || stored.Identity == "" {
			continue
		}
		if found := next.identify(ctx, source); found != "" && found != stored.Identity {
			return fmt.Sprintf("the connection %s would lead to another cluster, where its positions in the topic %s mean nothing", is.Name, source.Kafka.Topic)
		}
	}
	return ""
}

func sameTopic(a, b *planner.KafkaSource) bool {
	return a != nil && b != nil && a.Topic == b.Topic && sameName(a.Connection, b.Connection)
}

// identify gives a topic's id, or nothing if that cannot be found out.
func (c *connections) identify(ctx context.Context, source *planner.Source) string {
	opened, err := c.openEnd(ctx, source, 0, func() {})
	if err != nil {
		return ""
	}
	defer opened.Close()
	if announced, _ := opened.Poll(); len(announced) > 0 {
		return announced[0].Next.Identity
	}
	return ""
}

// sameDestinations reports whether one plan can deliver the blocks that another sealed.
func sameDestinations(a, b *planner.Plan) bool {
	return slices.EqualFunc(destinationsOf(a), destinationsOf(b), func(a, b destination) bool {
		a.Create, a.OrderBy, b.Create, b.OrderBy = planner.TableOptions{}, "", planner.TableOptions{}, ""
		return sameJSON(a.Target, b.Target) && slices.Equal(a.columns, b.columns) && a.atLeastOnce == b.atLeastOnce
	})
}

// openState resumes the pipeline's state, through a change if its plan is another, or
// gives it an empty one.
func (p *pipeline) openState(ctx context.Context, store *storage.Store) (*storage.Pipeline, error) {
	name := stateName(p.plan.Name)
	stored, found, err := loadDefinition(store, name)
	if err != nil {
		return nil, err
	}
	if found {
		state, err := store.OpenPipeline(name)
		if err != nil {
			return nil, err
		}
		p.monitor.watch(state)
		switch change := planner.Compare(stored.Plan, p.plan); {
		case change.Reset == "":
			return state, p.takeOver(ctx, state, stored, change)
		case !isDispensable(stored.Plan, state.Epoch()):
			return nil, fmt.Errorf("it needs a reset, since %s; restore the SQL that wrote its state, or reset the pipeline", change.Reset)
		}
	}
	encoded, err := json.Marshal(definition{Plan: p.plan})
	if err != nil {
		return nil, err
	}
	if err := store.DropPipeline(context.WithoutCancel(ctx), name); err != nil {
		return nil, err
	}
	if err := store.CreatePipeline(name, encoded); err != nil {
		return nil, err
	}
	return store.OpenPipeline(name)
}

// takeOver is steps 2 and 3. A paused pipeline only learns how to read its state.
func (p *pipeline) takeOver(ctx context.Context, state *storage.Pipeline, stored definition, change planner.Change) error {
	p.history = stored.History.After(change)
	if p.paused || sameJSON(stored.Plan, p.plan) {
		return nil
	}
	differs := stored.Plan.Fingerprint() != p.plan.Fingerprint()
	if !sameDestinations(stored.Plan, p.plan) {
		if err := p.drainFor(ctx, state, stored.Plan); err != nil {
			return err
		}
	}
	if differs {
		if err := p.retry(ctx, "checking the change", func() error { return p.endpoints.probe(ctx, p.plan) }); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(definition{Plan: p.plan, History: p.history, Owner: stored.Owner})
	if err == nil {
		err = state.Redefine(stateName(p.plan.Name), encoded)
	}
	if err != nil || !differs && len(change.Notes) == 0 || isDispensable(stored.Plan, state.Epoch()) {
		return err
	}
	p.monitor.notify(false, "changed, with its positions and state kept")
	for _, note := range change.Notes {
		p.monitor.notify(false, "%s", note)
	}
	return nil
}

// drainFor delivers the blocks that an earlier plan sealed to that plan's targets.
func (p *pipeline) drainFor(ctx context.Context, state *storage.Pipeline, old *planner.Plan) error {
	if state.Outbox().PendingBlocks == 0 {
		return nil
	}
	drainer := newPipeline(old, p.config, p.endpoints)
	drainer.monitor = p.monitor
	drainer.orders = orders{reject: p.orders.reject, resend: p.orders.resend, forget: p.orders.forget}
	drainer.openResults(state)
	defer drainer.closeEndpoints()
	err := drainer.openSinks(ctx)
	if err == nil {
		err = drainer.deliverOnce(ctx)
	}
	p.reports, p.orders.reject, p.orders.resend = drainer.reports, "", ""
	if err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("the rows from before the change must go out first: %w", err)
	}
	return err
}
