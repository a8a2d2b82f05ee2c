// Package connect opens what a plan names. It finds each source's and target's connection in a
// catalog, and asks the connector. Each call is one attempt, and retrying is the caller's job.
package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"braid/connectors"
	"braid/planner"
	"braid/planner/plan"
)

// ProbeTimeout bounds a look at a server while somebody waits for the answer.
const ProbeTimeout = 8 * time.Second

// Connections reaches sources and targets through a catalog's connections.
type Connections struct {
	connectors.Host
	// Catalog may be nil where no source or target has a connection.
	Catalog *planner.Catalog
	// SourceBytes, which may be nil, gives what each of so many sources may hold in memory.
	SourceBytes func(sources int) int
	// UntilEnd finishes each source at the end that it has when it is opened.
	UntilEnd bool
	// Results, if set, has a writer for each output that shows its rows, in place of Stdout.
	Results map[plan.ID]io.Writer
	// Rehearsals has, for some of those outputs, the real target whose rejections they share.
	Rehearsals map[plan.ID]connectors.Rehearsal
}

// Env gives what a connector needs to use the connection of a name, which may be empty.
func (c *Connections) Env(connection string) *connectors.Env {
	env := &connectors.Env{Host: &c.Host}
	if c.Catalog != nil {
		env.Connection, _ = c.Catalog.Connection(connection)
	}
	return env
}

// NamesIn lists, once each, the connections that a plan reads or writes through.
func NamesIn(p *plan.Plan) []string {
	names := map[string]bool{}
	for _, target := range DestinationsOf(p) {
		names[target.To.Connection] = true
	}
	for _, source := range p.Sources {
		names[source.Origin.Connection] = true
	}
	delete(names, "")
	return slices.Sorted(maps.Keys(names))
}

// Probe checks that a plan's sources and targets would open, and changes nothing. It reports
// a mistake of the user's in preference to a server that is out of reach.
func (c *Connections) Probe(ctx context.Context, p *plan.Plan) error {
	for _, file := range p.Databases() {
		if _, err := c.OpenDatabase(ctx, connectors.Path(file)); err != nil {
			return err
		}
	}
	destinations := DestinationsOf(p)
	checks := make([]error, len(p.Sources)+len(destinations))
	var checking sync.WaitGroup
	for i := range p.Sources {
		checking.Go(func() {
			if err := c.checkSource(ctx, &p.Sources[i]); err != nil {
				checks[i] = fmt.Errorf("%s: %w", p.Sources[i].Name, err)
			}
		})
	}
	for i, target := range destinations {
		checking.Go(func() { checks[len(p.Sources)+i] = c.CheckSink(ctx, target, false) })
	}
	checking.Wait()
	if i := slices.IndexFunc(checks, func(err error) bool { return errors.Is(err, connectors.ErrMisconfigured) }); i >= 0 {
		return checks[i]
	}
	return cmp.Or(checks...)
}

func (c *Connections) checkSource(ctx context.Context, source *plan.Source) error {
	if _, err := c.OpenFormat(ctx, source); err != nil || source.Origin.Internal {
		return err
	}
	opened, err := c.OpenSample(ctx, source, 0, nil)
	if err != nil {
		return err
	}
	return opened.Close()
}
