package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// Under braid serve, a script that any worker is sent changes the cluster's catalog, and
// each worker then makes what it runs agree with that.

// startInCluster is Start for a worker.
func (e *Engine) startInCluster(ctx context.Context) error {
	if err := e.joinCluster(ctx); err != nil {
		return err
	}
	if err := e.bringCatalog(ctx); err != nil {
		return err
	}
	if err := e.reconcile(ctx); err != nil {
		return err
	}
	e.loaded = true
	e.peers.background.Go(e.followCatalog)
	return nil
}

func (e *Engine) followCatalog() {
	c := e.peers
	for {
		changed := c.Catalog.Changed()
		release, err := e.takeTurn(c.ctx)
		if err != nil {
			return
		}
		if err := e.reconcile(c.ctx); err != nil {
			e.config.Notify(api.Notice{Warning: true, Text: fmt.Sprintf("this worker cannot follow the cluster's catalog: %v", err)})
		}
		release()
		select {
		case <-changed:
		case <-c.ended: // the RESUME may have come while it was failing
		case <-c.ctx.Done():
			return
		}
	}
}

// reconcile starts and stops pipelines by the catalog as last heard. The caller holds the turn.
func (e *Engine) reconcile(ctx context.Context) error {
	s, err := e.peers.read()
	if err != nil {
		return err
	}
	old, next := e.current(), e.current()
	if !bytes.Equal(s.Catalog, e.agreed) {
		if err := e.fetchSent(s.Catalog); err != nil {
			return err
		}
		known := e.newInference(ctx, true, nil)
		known.finish()
		if next, err = decodeCatalog(s.Catalog, known); err != nil {
			return err
		}
	}
	var stopping, starting []object
	for _, o := range next.ofKind(parser.PipelineKind) {
		was, running, d := old.find(o.Kind, o.Name), e.find(o.Name), s.Pipelines[stateName(o.Name)]
		if was == nil || o.Paused != was.Paused || o.SQL != was.SQL || !sameJSON(old.wiring(was.plan), next.wiring(o.plan)) ||
			running.hasEnded() && !o.Paused && running.attempted != d.attempt() {
			starting = append(starting, o)
		}
	}
	for _, o := range old.ofKind(parser.PipelineKind) {
		if next.find(o.Kind, o.Name) == nil || slices.ContainsFunc(starting, func(s object) bool { return sameName(s.Name, o.Name) }) {
			stopping = append(stopping, o)
		}
	}
	e.stop(stopping)
	for _, o := range starting {
		e.supervise(next, o, orders{})
	}
	e.publish(next)
	e.agreed = s.Catalog
	return e.peers.dropDiscarded(ctx, s)
}

func (s *supervised) hasEnded() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// share is the second half of apply in a cluster: one update stores the catalog and changes
// the rollouts.
func (e *Engine) share(ctx context.Context, d *draft, encoded []byte, changed []object, notify func(api.Notice)) error {
	c, old := e.peers, e.current()
	var notes []api.Notice
	err := c.update(ctx, func(s *shared) (_ []storage.Write, err error) {
		if !bytes.Equal(s.Catalog, e.agreed) {
			return nil, api.Errorf(api.Unavailable, "another worker has just changed the catalog; nothing was applied, so send this again")
		}
		if notes, err = checkFit(d, changed, func(o *object) (planner.Change, error) { return s.assess(o.plan, o.Owner), nil }); err != nil {
			return nil, err
		}
		for name := range d.wiped {
			if r := s.Pipelines[name]; r != nil && r.AwaitsState {
				s.Discarded[r.Mark] = name
			}
			s.drop(name)
		}
		for _, o := range d.ofKind(parser.PipelineKind) {
			name := stateName(o.Name)
			orders := d.orders[name]
			orders.reset = d.wiped[name]
			if s.deploy(o.plan, o.Owner, orders); d.resumed[name] {
				s.Pipelines[name].Resumes++
			}
			if err := s.Pipelines[name].checkTargets(d.names); err != nil {
				return nil, d.placeOf(o.Name).Errorf("%v", err).Hintf("drop the connection in a later script")
			}
			if d.orders[name] != noOrders {
				notes = append(notes, api.Notice{Pipeline: o.Name, Text: "each worker does that for its own slots, once the pipeline runs, and logs what came of it"})
			}
		}
		s.Catalog = encoded
		return e.sentWrites(d.objects)
	})
	if err != nil {
		return err
	}
	for _, note := range notes {
		notify(note)
	}
	for _, o := range old.ofKind(parser.PipelineKind) {
		if target := e.find(o.Name).monitor.status().Target; d.wiped[stateName(o.Name)] && target.OutboxRows > 0 {
			notify(api.Notice{Pipeline: o.Name, Warning: true, Text: fmt.Sprintf("%s that %s had not taken will go with the state", rowCount(target.OutboxRows), target.Name)})
		}
	}
	if err := e.reconcile(ctx); err != nil {
		return err
	}
	for _, o := range changed {
		d.started = append(d.started, e.find(o.Name))
	}
	if len(d.wiped) > 0 {
		e.sweepWith(ctx, e.connections(old.names), notify)
	}
	return d.inference.save(c.store, true)
}

var noOrders orders

// dropUnlisted drops a pipeline that the cluster has from braid run, and so no catalog lists.
func (d *draft) dropUnlisted(c *parser.Command) (dropped bool) {
	name := stateName(c.Name.Text)
	if c.Verb != parser.Drop || c.Kind != parser.PipelineKind || d.rollouts[name] == nil || d.wiped[name] || d.find(c.Kind, name) != nil {
		return false
	}
	d.wiped[name], d.redefined = true, true
	plan := d.rollouts[name].Plan
	d.note(&object{Kind: c.Kind, Name: plan.Name}, "dropped")
	for _, connection := range connectionsOf(plan) {
		if _, defined := d.names.Connection(connection); !defined {
			d.notices = append(d.notices, api.Notice{Pipeline: plan.Name, Warning: true,
				Text: fmt.Sprintf("the connection %s is not defined here, so the groups that it has there stay; to run it again, give --reset", connection)})
		}
	}
	return true
}

// sweepWith waits a while for the other workers to let go of what a script has dropped, since
// the connections that it needs to clear its groups may have gone too.
func (e *Engine) sweepWith(ctx context.Context, connections *connections, notify func(api.Notice)) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := e.peers.sweep(ctx, connections, "")
	for errors.Is(err, connectors.ErrRetryable) && ctx.Err() == nil {
		time.Sleep(200 * time.Millisecond)
		err = e.peers.sweep(ctx, connections, "")
	}
	if err != nil {
		notify(api.Notice{Warning: true, Text: fmt.Sprintf("the old state is not yet removed from Kafka, and the workers keep trying: %v", err)})
	}
}

// sentWrites gives the catalog topic the files that a catalog names, and no others.
func (e *Engine) sentWrites(objects []object) (writes []storage.Write, _ error) {
	stored, named := e.peers.Catalog.Under(filesKey), map[string]bool{}
	for _, o := range objects {
		dir, sent := e.config.sentDir(o.Dir)
		if _, has := stored[o.Dir]; sent && !has && !named[o.Dir] {
			files, err := readFiles(dir)
			encoded, errEncode := json.Marshal(files)
			if err := cmp.Or(err, errEncode); err != nil {
				return nil, err
			}
			writes = append(writes, storage.Write{Key: []byte(filesKey + o.Dir), Value: encoded})
		}
		named[o.Dir] = true
	}
	for dir := range stored {
		if !named[dir] {
			writes = append(writes, storage.Write{Key: []byte(filesKey + dir), Deleted: true})
		}
	}
	return writes, nil
}

// fetchSent copies the files that a catalog names to the state folder.
func (e *Engine) fetchSent(catalog []byte) error {
	for dir, entry := range e.peers.Catalog.Under(filesKey) {
		if !bytes.Contains(catalog, []byte(dir)) {
			continue
		}
		files, ok := decodeSent(entry.Value)
		if !ok {
			return fmt.Errorf("the files %s in the catalog topic are damaged; apply the project again", strings.TrimPrefix(dir, sentPrefix))
		}
		if _, err := e.writeSent(files); err != nil {
			return err
		}
	}
	return nil
}

func decodeSent(stored []byte) (files []api.File, ok bool) {
	err := json.Unmarshal(stored, &files)
	return files, err == nil && !slices.ContainsFunc(files, hasBadPath)
}

// bringCatalog makes the state folder's catalog that of a cluster that has none. Its
// pipelines wait for this worker to bring their states.
func (e *Engine) bringCatalog(ctx context.Context) error {
	c := e.peers
	known := e.newInference(ctx, true, nil)
	known.finish()
	own, err := loadCatalog(c.store, known)
	if err != nil || len(own.objects)+len(own.unplanned) == 0 {
		return err
	}
	encoded, err := own.encode()
	if err == nil {
		err = known.save(c.store, false)
	}
	if err != nil {
		return err
	}
	err = c.update(ctx, func(s *shared) ([]storage.Write, error) {
		taken := func(o object) bool { return s.Pipelines[stateName(o.Name)] != nil } // by braid run
		if bytes.Equal(s.Catalog, encoded) {
			return nil, nil
		} else if len(s.Catalog) > len("null") || slices.ContainsFunc(own.ofKind(parser.PipelineKind), taken) {
			return nil, connectors.Misconfigured(fmt.Errorf("the state folder has pipelines or sources from outside the cluster, and the cluster %s has its own; "+
				"give this worker an empty --state, or another cluster", c.config.Name))
		}
		for _, o := range own.ofKind(parser.PipelineKind) {
			id, err := c.store.StateID(stateName(o.Name))
			if err != nil {
				return nil, err
			} else if o.Paused && id != "" {
				return nil, connectors.Misconfigured(fmt.Errorf("the pipeline %q is paused, and a state moves into a cluster only by running; "+
					"start without --cluster, and resume or drop it first", o.Name))
			}
			d := s.create(definition{Plan: o.plan, Owner: o.Owner})
			if d.AwaitsState, d.WasReset = id != "", id == "" && o.WasReset; d.AwaitsState {
				d.Mark = id
			}
		}
		s.Catalog = encoded
		return e.sentWrites(own.objects)
	})
	if err != nil {
		return err
	}
	return c.store.SaveCatalog(ctx, []byte("[]"))
}
