package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/exec"
	"braid/parser"
	"braid/planner"
)

// probeTimeout bounds each look at Kafka or ClickHouse on a client's behalf.
const probeTimeout = 8 * time.Second

// apply makes a draft the engine's catalog, or else changes nothing. The caller
// holds the turn to do so.
//
// All that can refuse the script comes first. One synced write then stores the
// catalog and drops the states that go, so a crash leaves all of it or none.
func (e *Engine) apply(ctx context.Context, d *draft, notify func(api.Notice)) error {
	old := e.current()
	encoded, err := d.encode()
	if err != nil {
		return err
	}
	var changed, stopping, starting []object
	for _, o := range d.ofKind(parser.PipelineKind) {
		name, was := stateName(o.Name), old.find(o.Kind, o.Name)
		differs := was == nil || !sameJSON(old.wiring(was.plan), d.wiring(o.plan))
		if differs {
			changed = append(changed, o)
		}
		if differs || d.wiped[name] || d.orders[name] != (orders{}) || o.Paused != was.Paused || d.resumed[name] && (e.peers != nil || e.hasEnded(name)) {
			starting = append(starting, o)
		}
	}
	for _, o := range old.ofKind(parser.PipelineKind) {
		if d.wiped[stateName(o.Name)] || slices.ContainsFunc(starting, func(s object) bool { return stateName(s.Name) == stateName(o.Name) }) {
			stopping = append(stopping, o)
		}
	}
	if len(starting)+len(stopping)+len(d.wiped) == 0 && sameJSON(old.all(), d.all()) {
		return nil
	}

	store, err := e.openStore()
	if err != nil {
		return err
	}
	if !e.loaded {
		if stored, err := store.Catalog(); stored != nil || err != nil {
			return cmp.Or[error](err, api.Errorf(api.Unavailable, "another braid has just written to the state folder; send this again"))
		}
		e.loaded = true
	}
	if err := e.probe(ctx, d, changed, notify); err != nil {
		return err
	}
	if _, err := checkFit(d, changed, func(o *object) (planner.Change, error) { return e.assessDraft(ctx, store, d, o) }); err != nil {
		return err
	}

	// From here the script goes through, even if its client has left.
	ctx = context.WithoutCancel(ctx)
	if err := d.inference.save(store, false); err != nil {
		return err
	}
	if e.peers != nil {
		if err := e.checkEmptied(ctx, d, starting); err != nil {
			return err
		}
		return e.share(ctx, d, encoded, changed, notify)
	}
	e.stop(stopping)
	// A state that held nothing a moment ago may have got its first rows since.
	notes, err := checkFit(d, changed, func(o *object) (planner.Change, error) { return assess(store, o.plan, o.Owner) })
	if err = cmp.Or(err, e.checkDrained(d, changed)); err == nil {
		err = e.checkEmptied(ctx, d, starting)
	}
	if err == nil {
		err = store.SaveCatalog(ctx, encoded, slices.Collect(maps.Keys(d.wiped))...)
	}
	if err != nil {
		for _, o := range stopping {
			e.supervise(old, o, orders{})
		}
		return err
	}
	for _, note := range notes {
		notify(note)
	}
	wiped := slices.DeleteFunc(stopping, func(o object) bool { return !d.wiped[stateName(o.Name)] })
	for _, o := range wiped {
		if target := e.find(o.Name).monitor.status().Target; target.OutboxRows > 0 {
			notice := api.Notice{Pipeline: o.Name, Warning: true, Text: fmt.Sprintf("%s that %s had not taken went with the state", rowCount(target.OutboxRows), target.Name)}
			notify(notice)
			e.config.Notify(notice)
		}
	}
	e.clearGroups(ctx, old, wiped, notify)
	for _, o := range starting {
		orders := d.orders[stateName(o.Name)]
		orders.reset = d.wiped[stateName(o.Name)]
		d.started = append(d.started, e.supervise(d.catalog, o, orders))
	}
	e.publish(d.catalog)
	return d.inference.save(store, true)
}

// checkFit refuses a change that needs a reset and has none, and gives the notes on the others.
func checkFit(d *draft, changed []object, changeOf func(*object) (planner.Change, error)) (notes []api.Notice, _ error) {
	for _, o := range changed {
		if d.wiped[stateName(o.Name)] {
			continue
		}
		change, err := changeOf(&o)
		if err != nil {
			return nil, err
		} else if change.Reset != "" {
			return nil, d.placeOf(o.Name).Errorf("the pipeline %q needs a reset, since %s", o.Name, change.Reset).
				Hintf("add RESET PIPELINE %s; to this script to start it over: %s", parser.QuoteName(o.Name), resetNote(o.plan))
		}
		for _, note := range change.Notes {
			notes = append(notes, api.Notice{Pipeline: o.Name, Text: note})
		}
	}
	return notes, nil
}

// checkDrained refuses a change that would have to wait for a target that is down.
func (e *Engine) checkDrained(d *draft, changed []object) error {
	for _, o := range changed {
		old := e.find(o.Name)
		if old == nil || d.wiped[stateName(o.Name)] || o.Paused || sameDestinations(old.plan, o.plan) {
			continue
		}
		if target := old.monitor.status().Target; target.OutboxRows > 0 {
			return api.Errorf(api.Unavailable, "%s has not taken %s of the pipeline %q, which must go out before its columns or target change; "+
				"nothing has changed, so send this again once it has", target.Name, rowCount(target.OutboxRows), o.Name)
		}
	}
	return nil
}

// checkEmptied refuses to drop the state of a changing result while its table has the rows that
// go with it, or may have: the pipeline could then neither go on nor start over.
func (e *Engine) checkEmptied(ctx context.Context, d *draft, starting []object) error {
	for _, o := range starting {
		if !d.wiped[stateName(o.Name)] || !needsEmptyTarget(o.plan) {
			continue
		}
		to := destinationsOf(o.plan)[0]
		to.fresh = true
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		err := e.connections(d.names).checkSink(ctx, to)
		if cancel(); err != nil {
			return fmt.Errorf("the pipeline %q is not reset, and nothing has changed: %w", o.Name, err)
		}
	}
	return nil
}

// wiring is all that a running pipeline was started with.
func (c *catalog) wiring(plan *planner.Plan) any {
	wiring := []any{plan}
	for _, name := range connectionsOf(plan) {
		connection, _ := c.names.Connection(name)
		wiring = append(wiring, connection)
	}
	return wiring
}

// connectionsOf names, once each, those that a plan reads or writes through.
func connectionsOf(plan *planner.Plan) []string {
	names := map[string]bool{}
	for _, to := range destinationsOf(plan) {
		names[to.Connection] = true
	}
	for _, source := range plan.Sources {
		if source.Kafka != nil {
			names[source.Kafka.Connection] = true
		}
	}
	delete(names, "")
	return slices.Sorted(maps.Keys(names))
}

// probe refuses a script whose topics, files or tables do not fit its new pipelines
// and its queries. Servers that are out of reach are let through, and waited for.
func (e *Engine) probe(ctx context.Context, d *draft, pipelines []object, notify func(api.Notice)) error {
	var jobs []*job
	for _, o := range pipelines {
		jobs = append(jobs, &job{at: d.placeOf(o.Name), plan: o.plan, catalog: d.names})
	}
	for _, r := range d.reads {
		if r.job != nil && (r.job.explain == nil || r.job.explain.Analyze) {
			jobs = append(jobs, &job{at: r.job.at, plan: r.job.plan.AsQuery(), catalog: r.job.catalog})
		} else if r.command != nil && r.command.Verb == parser.Print {
			connection, topic := topicOf(r.catalog, r.command.Name.Text)
			source := planner.Source{Name: topic, Kafka: &planner.KafkaSource{Connection: connection, Topic: topic}, Format: planner.Format{Name: "json"}}
			jobs = append(jobs, &job{at: r.command.Name.Pos, plan: &planner.Plan{Sources: []planner.Source{source}}, catalog: r.catalog.names})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	failures := make([]error, len(jobs))
	const atOnce = 8
	err := exec.ForEach(atOnce, len(jobs), func(_, i int) error {
		failures[i] = e.connections(jobs[i].catalog).probe(ctx, jobs[i].plan)
		return nil
	})
	if err != nil || errors.Is(ctx.Err(), context.Canceled) {
		return cmp.Or(err, ctx.Err())
	}
	for i, err := range failures {
		name := displayName(jobs[i].plan)
		if errors.Is(err, connectors.ErrRetryable) || errors.Is(err, context.DeadlineExceeded) {
			notify(api.Notice{Pipeline: name, Warning: true, Text: fmt.Sprintf("not checked: %v; it will wait until that passes", err)})
		} else if err != nil {
			return jobs[i].at.Errorf("%s: %v", name, err)
		}
	}
	return nil
}

// clearGroups removes the Kafka groups of pipelines whose state has gone.
func (e *Engine) clearGroups(ctx context.Context, from *catalog, pipelines []object, notify func(api.Notice)) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var clearing sync.WaitGroup
	for _, o := range pipelines {
		clearing.Go(func() {
			stateID := ""
			if state := e.find(o.Name).monitor.watched(); state != nil {
				stateID = state.ID()
			}
			if err := e.connections(from.names).clearGroup(ctx, o.plan, stateID); err != nil {
				notify(api.Notice{Pipeline: o.Name, Warning: true, Text: fmt.Sprintf("the Kafka group %s was not cleared: %v", o.plan.Options.Group, err)})
			}
		})
	}
	clearing.Wait()
}
