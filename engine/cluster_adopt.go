package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"braid/connectors"
	"braid/connectors/kafka"
	"braid/exec"
	"braid/storage"
)

// A pipeline that began on one machine moves into a cluster in these steps, as soon as a
// worker finds its state in the state folder and the cluster has not started it.
//
//  1. Its outbox is delivered.
//  2. It gets a new id in the catalog, which has the other workers wait.
//  3. Its tasks and dead letters are written to the changelogs of their slots.
//  4. The catalog says that it has started.
//  5. The old state is removed.
//
// A crash before 4 leaves the old state whole, and the next attempt begins at 1.

// adopt moves a state in if there is one, and reports whether the catalog has changed.
func (c *peers) adopt(ctx context.Context, p *pipeline, connections *connections, s *shared) (moved bool, _ error) {
	name := stateName(p.plan.Name)
	d := s.Pipelines[name]
	stored, found, err := loadDefinition(c.store, name)
	if !found {
		return false, err
	}
	id, errID := c.store.StateID(name)
	epoch, errEpoch := c.store.Epoch(name)
	switch err := errors.Join(errID, errEpoch); {
	case err != nil:
		return false, err
	case d.started() && d.Mark == id, s.Discarded[id] != "", p.orders.reset, d.WasReset && !d.started(), isDispensable(stored.Plan, epoch) && !d.AwaitsState:
		return false, c.store.DropPipeline(ctx, name)
	case d.started() || d.AwaitsState && d.Mark != id:
		return false, connectors.Misconfigured(errors.New("the state folder has a state of this pipeline from outside the cluster, and the cluster has another; " +
			"give this worker an empty --state"))
	}

	if err := p.replayIfAsked(ctx, c.store, connections); err != nil {
		return false, err
	}
	if standing, err := connections.standing(ctx, c.store, name, false); err != nil {
		return false, err
	} else if standing.Behind {
		return false, connectors.Misconfigured(fmt.Errorf("its state is an older copy, so it is not moved into the cluster: %s; "+
			"restore the latest, or accept that with braid state replay %s", strings.Join(standing.Notes, "; "), p.plan.Name))
	}

	mover := newPipeline(withFoldersOf(p.plan, d.Plan), p.config, p.endpoints)
	mover.monitor, mover.orders = p.monitor, orders{reject: d.Reject, resend: d.Resend, forget: d.Forget}
	defer p.monitor.watch(nil)
	state, err := mover.openStateFor(ctx, c.store, d.Owner)
	if err != nil {
		return false, err
	}
	if err := mover.drainFor(ctx, state, mover.plan); err != nil {
		return false, err
	}
	var next *rollout
	err = c.update(ctx, func(s *shared) ([]storage.Write, error) {
		if now := s.withID(d.ID); now != nil && !now.started() {
			next = s.create(definition{Plan: d.Plan, History: mover.history, Owner: d.Owner})
			next.Mark, next.AwaitsState, next.Orders, next.Forget = state.ID(), true, d.Orders, d.Forget
		}
		return nil, nil
	})
	if err != nil || next == nil {
		return true, err
	}
	p.monitor.notify(false, "moving its state into the cluster %s", c.config.Name)
	if err := c.bringIn(ctx, next, state); err != nil {
		return false, fmt.Errorf("moving its state into the cluster: %w", err)
	}
	return true, nil
}

// bringIn is steps 3 and 4.
func (c *peers) bringIn(ctx context.Context, d *rollout, state *storage.Pipeline) error {
	defer c.hold(d.ID)()
	plan, topics := d.Plan, c.topicsOf(d)
	version, err := exec.HighestVersion(plan, state)
	// Each partition has its own position, so these only say which there are.
	starts := make([]map[int32]connectors.Position, len(plan.Sources))
	for i := 0; i < len(starts) && err == nil; i++ {
		var partitions []uint32
		partitions, err = state.Tasks(uint16(i))
		starts[i] = map[int32]connectors.Position{}
		for _, partition := range partitions {
			if plan.Sources[i].Kafka != nil {
				starts[i][int32(partition)] = connectors.Position{Offset: kafka.Oldest}
			}
		}
	}
	if err == nil {
		err = topics.Create(ctx)
	}
	if err != nil {
		return err
	}
	err = topics.Seed(ctx, c.store, func(slots *storage.Slots) error {
		return slots.Adopt(state,
			func(task storage.TaskID) int { return exec.SlotOfTask(plan, task) },
			func(letter storage.DeadLetter) int {
				if letter.SourceIndex < 0 || letter.SourceIndex >= len(plan.Sources) {
					return -1
				}
				return exec.SlotOfPartition(plan, letter.SourceIndex, letter.Partition)
			})
	})
	if err != nil {
		return err
	}
	return c.update(ctx, func(s *shared) ([]storage.Write, error) {
		if now := s.withID(d.ID); now != nil {
			now.Starts, now.AwaitsState, now.Version, now.Written = starts, false, version, state.Outbox().DeliveredRows
		}
		return nil, nil
	})
}

// dropDiscarded removes the discarded states that no pipeline may have open. adopt sees to the others.
func (c *peers) dropDiscarded(ctx context.Context, s *shared) error {
	for discarded, name := range s.Discarded {
		id, err := c.store.StateID(name)
		if err == nil && id == discarded && s.Pipelines[name] == nil {
			err = c.store.DropPipeline(ctx, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
