package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"braid/connectors"
	"braid/connectors/clickhouse"
	"braid/connectors/kafka"
	"braid/planner"
	"braid/storage"
)

// rollout is a pipeline as its cluster has it.
//
// A plan that changes what is shuffled or written takes over in steps. The old one is kept
// as Previous, and every worker runs that without reading, until the shuffle and all outboxes
// are empty. Any of them then clears Previous and raises Revision.
type rollout struct {
	// ID names the state. Mark is what the Kafka group knows it by, which differs where it
	// began on one machine.
	ID, Mark string
	definition
	Previous *definition `json:",omitempty"`
	Revision int
	// Changes counts the plans that it has been given.
	Changes int

	// Starts has where each Kafka source began, by partition. It is nil until the topics are made.
	Starts []map[int32]connectors.Position
	// WasReset says that the Kafka group may be cleared before the start.
	WasReset bool `json:",omitempty"`
	// AwaitsState is set while the worker that has the state Mark has yet to bring it in.
	AwaitsState bool `json:",omitempty"`
	// Version is the highest that such a state had given a change, and Written counts its rows.
	Version, Written int64 `json:",omitempty"`

	// Orders counts those given. Each slot counts those that it has carried out.
	Orders                 orderCounts
	Reject, Resend, Forget string `json:",omitempty"`
	Resumes                int
}

type orderCounts struct{ Purges, Retries, Blocks int }

func (d *rollout) started() bool { return d.Starts != nil }

func (d *rollout) check() error {
	if d == nil {
		return errors.New("it is missing")
	} else if err := cmp.Or(d.definition.check(), d.running().check()); err != nil {
		return err
	} else if sources := len(d.Plan.Sources); len(d.running().Plan.Sources) != sources || d.started() && len(d.Starts) != sources {
		return errors.New("its sources are not those that it started with")
	}
	return nil
}

// running is what the workers run now.
func (d *rollout) running() definition {
	if d.Previous != nil {
		return *d.Previous
	}
	return d.definition
}

// course changes whenever the workers must begin a new term.
func (d *rollout) course() string {
	if d == nil {
		return ""
	}
	return fmt.Sprint(d.ID, d.Changes, d.Revision, d.Orders)
}

// attempt changes whenever a pipeline that has ended on a worker is to be tried again.
func (d *rollout) attempt() string {
	if d == nil {
		return ""
	}
	return fmt.Sprint(d.course(), d.Resumes)
}

func (s *shared) withID(id string) *rollout {
	for _, d := range s.Pipelines {
		if d.ID == id {
			return d
		}
	}
	return nil
}

func (s *shared) drop(name string) {
	if d := s.Pipelines[stateName(name)]; d != nil {
		s.Dropped = append(s.Dropped, d)
		delete(s.Pipelines, stateName(name))
	}
}

func (s *shared) create(def definition) *rollout {
	s.drop(def.Plan.Name)
	id := make([]byte, 8)
	_, _ = rand.Read(id) // it never fails
	d := &rollout{ID: hex.EncodeToString(id), Mark: hex.EncodeToString(id), definition: def}
	s.Pipelines[stateName(def.Plan.Name)] = d
	return d
}

// assess is the cluster's form of the function of that name.
func (s *shared) assess(plan *planner.Plan, by owner) planner.Change {
	d := s.Pipelines[stateName(plan.Name)]
	if d == nil {
		return planner.Change{}
	} else if reason := d.foreignTo(by); reason != "" {
		return planner.Change{Reset: reason}
	} else if !d.started() {
		return planner.Change{}
	} else if was, is := d.Plan.Options.Shards, plan.Options.Shards; was != is {
		// One machine minds only where there is a stage, but the slots also hold the positions.
		return planner.Change{Reset: fmt.Sprintf("its state is split into %d shards, not %d", was, is)}
	}
	return planner.Compare(withFoldersOf(plan, d.running().Plan), plan)
}

// deploy has the workers run a plan, unless the change that it returns needs a reset.
func (s *shared) deploy(plan *planner.Plan, by owner, o orders) (change planner.Change) {
	d := s.Pipelines[stateName(plan.Name)]
	if d != nil && !o.reset {
		if change = s.assess(plan, by); change.Reset != "" {
			return change
		}
	}
	switch {
	case d == nil || o.reset:
		d = s.create(definition{Plan: plan, Owner: by})
		d.WasReset = o.reset
	case sameJSON(withFoldersOf(plan, d.Plan), plan):
		change = planner.Change{}
	case !d.started():
		// Its topics may have been made for another number of shards.
		old := d
		d = s.create(definition{Plan: plan, Owner: old.Owner})
		if d.WasReset, d.AwaitsState = old.WasReset, old.AwaitsState; d.AwaitsState {
			d.Mark = old.Mark
		}
	default:
		base := d.running()
		d.Plan, d.History, d.Previous, d.Changes = plan, base.History.After(change), nil, d.Changes+1
		if !sameTraffic(base, d.definition) {
			base.Plan = withToleranceOf(plan, base.Plan)
			d.Previous = &base
		}
	}
	d.Owner = cmp.Or(by, d.Owner)
	if o.purge {
		d.Orders.Purges++
	}
	if o.retry {
		d.Orders.Retries++
	}
	if o.reject+o.resend+o.forget != "" {
		d.Reject, d.Resend, d.Forget, d.Orders.Blocks = o.reject, o.resend, cmp.Or(o.forget, d.Forget), d.Orders.Blocks+1
	}
	return change
}

// sameTraffic reports whether one plan can take what the other has left in the shuffle and the outbox.
func sameTraffic(a, b definition) bool {
	same := sameDestinations(a.Plan, b.Plan) && len(a.Plan.Stages) == len(b.Plan.Stages) && len(a.History.Output) == len(b.History.Output)
	for i := 0; same && i < len(a.Plan.Stages); i++ {
		same = slices.EqualFunc(a.Plan.Stages[i].Inputs, b.Plan.Stages[i].Inputs, func(a, b planner.Input) bool {
			return slices.Equal(a.Key, b.Key) && slices.Equal(a.Flow.Columns, b.Flow.Columns)
		})
		for side := range 2 {
			same = same && len(a.History.Layouts(i, side)) == len(b.History.Layouts(i, side))
		}
	}
	for i := range a.Plan.Sources {
		same = same && a.History.RereadsOf(i) == b.History.RereadsOf(i)
	}
	return same
}

// withToleranceOf lets an old plan bear the bad rows that the new one would. A row that it has stopped
// at may be in the shuffle, where no change of the SQL could get past it otherwise.
func withToleranceOf(next, old *planner.Plan) *planner.Plan {
	plan := *old
	if limit := next.Options.MaxErrorRate; limit == 0 || old.Options.MaxErrorRate > 0 && limit > old.Options.MaxErrorRate {
		plan.Options.MaxErrorRate = limit
	}
	plan.Sources = slices.Clone(old.Sources)
	for i := range plan.Sources {
		plan.Sources[i].FailOnError = old.Sources[i].FailOnError && next.Sources[i].FailOnError
	}
	return &plan
}

// checkTargets refuses connections that lack one to which the workers have yet to deliver.
func (d *rollout) checkTargets(names *planner.Catalog) error {
	for _, to := range destinationsOf(d.running().Plan) {
		if _, defined := names.Connection(to.Connection); to.Connection != "" && !defined {
			return connectors.Misconfigured(fmt.Errorf("the pipeline %q has rows to deliver through the connection %s; keep that defined until they have gone out",
				d.Plan.Name, to.Connection))
		}
	}
	return nil
}

// withFoldersOf gives a plan whose relative paths start where this machine's own plan has
// them. The files that a project has sent are in the same place everywhere.
func withFoldersOf(own, plan *planner.Plan) *planner.Plan {
	moved := *plan
	moved.Sources = slices.Clone(plan.Sources)
	for i := range min(len(own.Sources), len(plan.Sources)) {
		ours, theirs := &own.Sources[i], &moved.Sources[i]
		for from, to := range map[*planner.FileSource]**planner.FileSource{ours.File: &theirs.File, ours.Format.Proto: &theirs.Format.Proto} {
			if from != nil && *to != nil && !isSent(from.Dir) && !isSent((*to).Dir) {
				*to = new(**to)
				(*to).Dir = from.Dir
			}
		}
	}
	return &moved
}

// deployFor makes a file's pipeline the cluster's, as a worker of braid run starts.
func (c *peers) deployFor(ctx context.Context, p *pipeline, connections *connections, by owner) error {
	if c == nil {
		return nil
	}
	s, err := c.read()
	if err != nil {
		return err
	}
	// Every worker would follow a plan that cannot run.
	if d := s.Pipelines[stateName(p.plan.Name)]; d != nil && d.started() && d.Plan.Fingerprint() != p.plan.Fingerprint() {
		if err := p.retry(ctx, "checking the change", func() error { return p.endpoints.probe(ctx, p.plan) }); err != nil {
			return err
		}
	}
	if p.orders.reset && needsEmptyTarget(p.plan) {
		to := destinationsOf(p.plan)[0]
		to.fresh = true
		if err := p.retry(ctx, targetName(to.Target), func() error { return connections.checkSink(ctx, to) }); err != nil {
			return err
		}
	}
	var change planner.Change
	err = p.retry(ctx, "the cluster", func() error {
		return c.update(ctx, func(s *shared) ([]storage.Write, error) {
			if change = s.deploy(p.plan, by, p.orders); change.Reset != "" {
				return nil, nil
			}
			return nil, s.Pipelines[stateName(p.plan.Name)].checkTargets(connections.catalog)
		})
	})
	if err == nil && change.Reset != "" {
		return connectors.Misconfigured(fmt.Errorf("it needs a reset, since %s", change.Reset))
	} else if err == nil && p.orders.reset {
		change.Notes = []string{"reset: " + resetNote(p.plan)}
	}
	for _, note := range change.Notes {
		p.monitor.notify(false, "%s", note)
	}
	return err
}

// sweep removes from Kafka the states that were dropped, or only those of one name.
func (c *peers) sweep(ctx context.Context, connections *connections, name string) error {
	s, err := c.read()
	if err != nil {
		return err
	}
	for _, d := range s.Dropped {
		if name != "" && !sameName(name, d.Plan.Name) {
			continue
		}
		// The group goes only once its workers have, so none of them writes anything after.
		errDrop := c.topicsOf(d).Drop(ctx)
		next := s.Pipelines[stateName(d.Plan.Name)]
		neverMovedIn := d.AwaitsState && (next == nil || next.Mark != d.Mark)
		if errDrop == nil && (d.started() || neverMovedIn) {
			errDrop = connections.clearSlots(ctx, d)
		}
		if errDrop == nil {
			errDrop = c.update(ctx, func(s *shared) ([]storage.Write, error) {
				s.Dropped = slices.DeleteFunc(s.Dropped, func(other *rollout) bool { return other.ID == d.ID })
				return nil, nil
			})
		}
		err = cmp.Or(err, errDrop)
	}
	return err
}

// clearSlots is clearGroup for a state whose slots each have their own Kafka transactions.
func (c *connections) clearSlots(ctx context.Context, d *rollout) error {
	for _, to := range destinationsOf(d.Plan) {
		for slot := 0; to.Kind == planner.Kafka && slot < d.Plan.Options.Shards; slot++ {
			config, err := c.kafkaSink(to, storage.SlotID(d.ID, slot))
			if err == nil && len(config.Brokers) > 0 {
				err = kafka.ClearSink(ctx, config)
			}
			if err != nil {
				return err
			}
		}
	}
	return c.clearGroup(ctx, d.Plan, "")
}

// ready makes one attempt to give a pipeline its topics and its start, and returns it so.
func (c *peers) ready(ctx context.Context, p *pipeline, connections *connections) (*rollout, error) {
	for {
		s, err := c.latest(ctx)
		if err != nil {
			return nil, err
		}
		d := s.Pipelines[stateName(p.plan.Name)]
		if p.attempted = d.attempt(); d == nil {
			return nil, errDropped
		}
		if moved, err := c.adopt(ctx, p, connections, s); err != nil {
			return nil, err
		} else if moved {
			continue
		}
		if d.started() {
			return d, nil
		} else if d.AwaitsState {
			return nil, connectors.Retryable(errors.New("the worker whose state folder has this pipeline has yet to bring it in"))
		}
		if err := c.start(ctx, p, connections, d); err != nil {
			// What another worker has begun meanwhile looks like the remains of a lost state.
			if s, errRead := c.latest(ctx); errRead != nil || sameJSON(s.Pipelines[stateName(p.plan.Name)], d) {
				return nil, err
			}
		}
	}
}

var errDropped = errors.New("it has been dropped from the cluster")

// start pins where a new state begins in each topic, as the first epoch does on one machine.
// Several workers may try at once, and the first counts.
func (c *peers) start(ctx context.Context, p *pipeline, connections *connections, d *rollout) error {
	plan := withFoldersOf(p.plan, d.Plan)
	err := c.sweep(ctx, connections, plan.Name)
	if err == nil && d.WasReset {
		err = connections.clearGroup(ctx, plan, "")
	}
	if err == nil && plan.OverTables() && plan.Target.Kind == planner.ClickHouse {
		err = connections.prepareChanges(ctx, p, destinationsOf(plan)[0])
	}
	starts := make([]map[int32]connectors.Position, len(plan.Sources))
	for i := 0; i < len(starts) && err == nil; i++ {
		if plan.Sources[i].Kafka != nil {
			if starts[i], err = connections.startOf(ctx, plan, i, d.Mark); err != nil {
				err = fmt.Errorf("%s: %w", plan.Sources[i].Name, err)
			}
		}
	}
	if err == nil {
		err = c.topicsOf(d).Create(ctx)
	}
	if err != nil {
		return err
	}
	return c.update(ctx, func(s *shared) ([]storage.Write, error) {
		if now := s.withID(d.ID); now == nil && !slices.ContainsFunc(s.Dropped, func(other *rollout) bool { return other.ID == d.ID }) {
			s.Dropped = append(s.Dropped, d) // its topics may have been made after they were swept
		} else if now != nil && !now.started() && !now.AwaitsState {
			now.Starts = starts
		}
		return nil, nil
	})
}

// prepareChanges makes the table and view of a changing result, and refuses a table with rows.
// Later, no worker can tell that the state is new.
func (c *connections) prepareChanges(ctx context.Context, p *pipeline, to destination) error {
	to.fresh = true
	config, err := c.clickHouseSink(to)
	if err != nil {
		return err
	}
	config.Notify = func(message string) { p.monitor.notify(false, "%s", message) }
	sink, err := clickhouse.Open(ctx, config)
	if err != nil {
		return err
	}
	return sink.Close()
}

func (c *peers) readInferred(into map[string]inferred) error {
	if stored := c.Catalog.Get(inferredKey); stored != nil && json.Unmarshal(stored, &into) != nil {
		return fmt.Errorf("the inferred columns of cluster %s are damaged", c.config.Name)
	}
	return nil
}

// saveInferred adds a script's columns to the cluster's, which other scripts may have added to.
func (c *peers) saveInferred(n *inference, forgetting bool) error {
	return c.update(c.ctx, func(*shared) ([]storage.Write, error) {
		known, stored := map[string]inferred{}, c.Catalog.Get(inferredKey)
		if err := c.readInferred(known); err != nil {
			return nil, err
		}
		for key, columns := range n.known {
			if _, has := known[key]; !has || n.found[key] {
				known[key] = columns
			}
		}
		for _, key := range n.forgotten {
			if forgetting && !n.found[key] {
				delete(known, key)
			}
		}
		encoded, err := json.Marshal(known)
		if err != nil || len(known) == 0 && stored == nil || string(encoded) == string(stored) {
			return nil, err
		}
		return []storage.Write{{Key: []byte(inferredKey), Value: encoded}}, nil
	})
}
