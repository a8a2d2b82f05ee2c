package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/engine/pipeline"
	"braid/engine/status"
	"braid/exec"
	"braid/internal/lists"
	"braid/parser"
	"braid/planner"
	"braid/planner/plan"
)

// Spec is a pipeline as it should run.
type Spec struct {
	// Plan comes from the SQL alone. The one that runs has the ids of the stored state.
	Plan        *plan.Plan
	Connections *connect.Connections
	Owner       catalog.Owner
	// These are as in catalog.Object.
	Paused, WasReset, KeepRows bool
	// MoreToCome is as in pipeline.Spec.
	MoreToCome bool
	// At is where in the SQL to report a fault of the pipeline.
	At parser.Pos

	// Upcoming is the plan of today's SQL while a job has an earlier one run as Plan.
	Upcoming *plan.Plan
	// Held says that a job keeps it stopped.
	Held bool
	// CompanionOf names the pipeline whose job this runs for, and Round is as in catalog.Job.
	CompanionOf string
	Round       int
}

// Key is the pipeline's name as it is stored.
func (s *Spec) Key() string { return parser.NameKey(s.Plan.Name) }

// Wiring is a plan with the connections that it names, for catalog.SameJSON.
func Wiring(p *plan.Plan, names *planner.Catalog) any { return []any{p, connectionsOf(p, names)} }

func connectionsOf(p *plan.Plan, names *planner.Catalog) []connectors.Connection {
	return lists.Map(connect.NamesIn(p), func(name string) connectors.Connection {
		connection, _ := names.Connection(name)
		return connection
	})
}

func (s *Spec) sameWiring(other Spec) bool {
	samePlan := s.Plan == other.Plan || catalog.SameJSON(s.Plan, other.Plan)
	return samePlan && catalog.SameJSON(connectionsOf(s.Plan, s.Connections.Catalog), connectionsOf(other.Plan, other.Connections.Catalog))
}

// Instance is a pipeline from when this process starts it until it starts it again. Its status
// outlasts its work.
type Instance struct {
	Spec
	Monitor *status.Monitor
	// Run is executed by a placement that is exclusive. A cluster's worker executes a copy of its
	// spec in each generation, and closes Loaded and Pinned itself.
	Run *pipeline.Run
	// Reset says that the update which started the instance has wiped the pipeline's state.
	Reset bool
	// Attempt is the placement's, for ShouldRetry.
	Attempt string

	// inCatalog is false under braid run, which has no RESUME.
	inCatalog bool
	commands  pipeline.Commands
	replay    *pipeline.Replay
	ctx       context.Context
	cancel    context.CancelFunc
	// stopped says that the reconciler has stopped it. The DDL lock guards that.
	stopped bool
	began   time.Time
	// done is closed once err is set.
	done chan struct{}
	err  error
}

func newInstance(spec Spec, config pipeline.Config, u *Update) *Instance {
	commands := u.Commands[spec.Key()]
	commands.KeepRows = spec.KeepRows
	run := pipeline.New(pipeline.Spec{
		Plan: spec.Plan, Config: config, Endpoints: spec.Connections, Servers: spec.Connections,
		Commands: commands, Paused: spec.Paused, MoreToCome: spec.MoreToCome, SignedAs: spec.CompanionOf,
	})
	if spec.Paused {
		run.Monitor.End(api.Paused, nil)
	}
	i := &Instance{
		Spec: spec, Monitor: run.Monitor, Run: run, Reset: u.wipeOf(spec.Key()) != nil,
		inCatalog: u.Catalog != nil, commands: commands, replay: run.Replay, began: time.Now(), done: make(chan struct{}),
	}
	i.ctx, i.cancel = context.WithCancel(context.Background())
	return i
}

// runs reports whether the instance needs no restart to meet one of an update's specs.
func (i *Instance) runs(u *Update, spec Spec) bool {
	return (i.inCatalog || u.sameSQL) && i.Paused == spec.Paused && i.Round == spec.Round && i.sameWiring(spec)
}

func (i *Instance) execute(placement Placement) {
	defer close(i.done)
	if i.Held {
		return
	}
	i.warnOfObjection()
	i.err = func() (err error) {
		defer exec.Contain(&err)
		return placement.Run(i.ctx, i)
	}()
	if !i.inCatalog && i.CompanionOf == "" {
		i.tellOfSlots(placement)
	}
	if i.err == nil || !i.inCatalog || i.CompanionOf != "" {
		return
	}
	format := "%v. Once that is mended, RESUME PIPELINE %s goes on"
	if stuck, ok := errors.AsType[*connectors.StuckBlock](i.err); ok && stuck.Withheld {
		format = "%[1]v"
	} else if strings.Contains(i.err.Error(), "\n") {
		format = "%v\nonce the cause is mended: RESUME PIPELINE %s"
	}
	i.err = api.Errorf(api.Failure, format, i.err, parser.QuoteName(i.Plan.Name))
	i.Monitor.End(api.Failed, i.err)
	i.Monitor.Notify(true, "failed: %v", i.err)
}

// Wait returns the outcome of the instance's work, which it stops cleanly when ctx ends.
func (i *Instance) Wait(ctx context.Context) error {
	context.AfterFunc(ctx, i.cancel)
	<-i.done
	return i.err
}

func (i *Instance) hasEnded() bool { return isClosed(i.done) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// stopAll ends instances side by side, and waits for them.
func stopAll(instances []*Instance) {
	for _, i := range instances {
		i.stopped = true
		i.cancel()
	}
	for _, i := range instances {
		<-i.done
	}
}

// commandTimeout is how long a client waits for a command that sends rows to a target.
const commandTimeout = 30 * time.Second

// AwaitStart waits a while for what a client's next statement may rely on: that the admin
// commands have been followed, that a paused pipeline shows its counts, and that start = 'latest'
// has been fixed. It tells notify what came of the commands.
func (i *Instance) AwaitStart(ctx context.Context, notify func(api.Notice)) {
	startsAtEnd := func(s plan.Source) bool { return s.Origin.Start == connectors.Latest }
	awaited, timeout := i.Run.Loaded, connect.ProbeTimeout
	switch {
	case i.replay != nil:
		awaited, timeout = i.replay.Done, commandTimeout
	case i.commands.ConcernTarget():
		awaited, timeout = i.Run.Settled, commandTimeout
	case !i.Paused && slices.ContainsFunc(i.Plan.Sources, startsAtEnd):
		awaited = i.Run.Pinned
	case !i.commands.Purge && !i.commands.PurgeGaps && !i.Paused:
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case <-awaited:
	case <-i.done:
	case <-ctx.Done():
	}
	if isClosed(i.Run.Settled) || i.hasEnded() {
		for _, report := range i.Run.Reports {
			notify(report)
		}
	}
	if !isClosed(awaited) {
		now := i.Monitor.Status()
		text := fmt.Sprintf("has not yet acted on it: it is %s. %s", now.State, now.Reason)
		if now.State == api.Failed {
			text = "has failed: " + now.Reason
		}
		notify(api.Notice{Pipeline: now.Name, Warning: true, Text: "the script is applied, but the pipeline " + text})
	} else if i.replay != nil {
		notify(i.replay.Outcome)
	}
}
