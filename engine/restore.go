package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/connectors"
	"braid/connectors/kafka"
	"braid/exec"
	"braid/planner"
	"braid/storage"
)

// Standing says how a pipeline's stored state compares with what has been written.
type Standing struct {
	Pipeline string
	// Behind is set where a Kafka group shows the state to be an older copy, which the
	// pipeline then refuses to start from.
	Behind bool
	// Changing is set for a changing result, which a replay would leave with stale rows.
	Changing bool
	// Notes say what would be written again, and what could not be checked.
	Notes []string
}

// Restore unpacks a backup into the state folder, and starts nothing.
func (e *Engine) Restore(ctx context.Context, from io.Reader) (taken time.Time, _ []Standing, _ error) {
	label, err := storage.Restore(from, e.config.StateDir)
	if errors.Is(err, storage.ErrNotEmpty) {
		return taken, nil, connectors.Misconfigured(err)
	} else if err != nil {
		return taken, nil, fmt.Errorf("nothing was restored: %w", err)
	}
	store, err := e.openStore()
	if err != nil {
		return taken, nil, err
	}
	names, err := store.Pipelines()
	// A replay was accepted for what had been written then, and more may have been since.
	for i := 0; i < len(names) && err == nil; i++ {
		err = store.SetReplay(names[i], false)
	}
	if err != nil {
		return taken, nil, err
	}
	standings, err := e.standings(ctx, store, names, label.Running)
	return label.Time, standings, err
}

// Replay lets pipelines go on from a state that is older than what they have written. Each
// clears its Kafka group when it next starts, which is when its connections are known.
func (e *Engine) Replay(ctx context.Context, names []string) ([]Standing, error) {
	store, err := e.usedStore()
	if err == nil {
		err = e.refuseWorker(store)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		switch stored, found, err := loadDefinition(store, stateName(name)); {
		case err != nil:
			return nil, err
		case !found:
			return nil, api.Errorf(api.NotFound, "%s has no state of a pipeline %q", e.config.StateDir, name)
		case stored.Plan.Changing:
			return nil, &api.Error{
				Kind: api.Invalid, Message: fmt.Sprintf("%s has a changing result, and a replay could not take back the rows that its state does not know of", name),
				Hint: "empty its target, and start it over with --reset or RESET PIPELINE",
			}
		}
	}
	standings, err := e.standings(ctx, store, names, nil)
	for i := 0; i < len(names) && err == nil; i++ {
		err = store.SetReplay(stateName(names[i]), true)
	}
	return standings, err
}

// replayIfAsked goes before a pipeline opens its sources. A crash between its two steps has
// the group cleared again, and nothing has been written meanwhile.
func (p *pipeline) replayIfAsked(ctx context.Context, store *storage.Store, connections *connections) error {
	name := stateName(p.plan.Name)
	if asked, err := store.Replay(name); !asked || p.paused {
		return err
	}
	if err := p.retry(ctx, "group "+p.plan.Options.Group, func() error { return connections.clearGroup(ctx, p.plan, "") }); err != nil {
		return err
	}
	p.monitor.notify(false, "replay: it goes on from its state, whatever its group had passed")
	return store.SetReplay(name, false)
}

func (e *Engine) standings(ctx context.Context, store *storage.Store, names, running []string) ([]Standing, error) {
	known := e.newInference(ctx, true, nil)
	known.finish()
	c, err := loadCatalog(store, known)
	if err != nil {
		return nil, err
	}
	const atOnce = 16
	standings, connections := make([]Standing, len(names)), e.connections(c.names)
	return standings, exec.ForEach(atOnce, len(names), func(_, i int) (err error) {
		name := stateName(names[i])
		standings[i], err = connections.standing(ctx, store, name, slices.Contains(running, name))
		return err
	})
}

func (c *connections) standing(ctx context.Context, store *storage.Store, name string, wasRunning bool) (Standing, error) {
	stored, _, err := loadDefinition(store, name)
	if err != nil {
		return Standing{}, err
	}
	state, err := store.OpenPipeline(name)
	if err != nil {
		return Standing{}, err
	}
	plan := stored.Plan
	s := Standing{Pipeline: plan.Name, Changing: plan.Changing}
	note := func(format string, args ...any) { s.Notes = append(s.Notes, fmt.Sprintf(format, args...)) }
	for i, source := range plan.Sources {
		if source.Kafka == nil {
			if source.Table == nil {
				note("%s: not checked, since it has no group; what was read from it after this state is read again", source.Name)
			}
			continue
		}
		switch found, err := c.compareWithGroup(ctx, plan, i, state); {
		case err != nil:
			note("%s: not checked until the pipeline starts: %v", source.Name, err)
		case !found.Marked:
			note("%s: not checked until the pipeline starts, since these brokers have no marks in the group %s", source.Name, groupOf(plan, i))
		case found.ReadAgain != "":
			s.Behind = true
			note("%s: would write again the rows of topic %s %s", source.Name, source.Kafka.Topic, found.ReadAgain)
		case found.Behind:
			s.Behind = true
			note("%s: no record would be read again, but rows that time has released since would be written again", source.Name)
		default:
			note("%s: the group %s is no further on", source.Name, groupOf(plan, i))
		}
	}
	if rows := state.Outbox().PendingRows; rows > 0 {
		note("%s rows in the outbox are sent first, and %s drops those whose tokens it remembers", humanize.Comma(rows), targetName(plan.Target))
	}
	if wasRunning {
		note("it was running when the backup was taken, so all that it has written since would be written again, even where no group shows it")
	}
	return s, nil
}

func (c *connections) compareWithGroup(ctx context.Context, plan *planner.Plan, index int, state *storage.Pipeline) (none kafka.Standing, _ error) {
	source := plan.Sources[index]
	if _, known := c.catalog.Connection(source.Kafka.Connection); !known {
		return none, fmt.Errorf("the connection %s is defined only in its SQL file", source.Kafka.Connection)
	}
	config, err := c.readTopic(source.Kafka.Connection, source.Kafka.Topic)
	if err != nil {
		return none, err
	}
	config.Group, config.StateID, config.Epoch, config.MayReread = groupOf(plan, index), state.ID(), state.Epoch(), source.Table != nil
	positions, err := exec.StoredPositions(state, index)
	if err != nil {
		return none, err
	}
	config.Resume = map[int32]connectors.Position{}
	for partition, stored := range positions {
		var position connectors.Position
		if err := json.Unmarshal(stored, &position); err != nil {
			return none, fmt.Errorf("%w: a position: %w", storage.ErrCorrupt, err)
		}
		config.Resume[partition] = position
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return kafka.Compare(ctx, config)
}
