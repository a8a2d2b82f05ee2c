package connect

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"braid/column"
	"braid/connectors"
	"braid/planner/plan"
)

// Destination is a target and what is written to it: one of a plan's outputs, or the
// copies of its dead letters.
type Destination struct {
	plan.Target
	// Output is zero for the copies, which set Letters.
	Output            plan.ID
	Columns           []column.Field
	Changing, Letters bool
}

// DestinationsOf lists a plan's outputs in order, and then the copies if it has any.
func DestinationsOf(p *plan.Plan) (all []Destination) {
	for _, o := range p.Outputs {
		all = append(all, Destination{Target: o.Target, Output: o.ID, Columns: o.Columns(), Changing: o.Changing})
	}
	if copies := p.Options.DeadLetters; copies != nil {
		target := Destination{Target: *copies, Columns: plan.DeadLetterFields, Letters: true}
		target.OrderBy = "time"
		all = append(all, target)
	}
	return all
}

// SinkID tells a state's sink for this destination from every other sink, in every run.
func (d Destination) SinkID(stateID string) string {
	switch {
	case d.Letters:
		return stateID + "-letters"
	case d.Output == 0:
		return stateID
	}
	return fmt.Sprintf("%s-%d", stateID, d.Output)
}

// TakesBlocksOf reports whether the blocks that were sealed for another destination can be delivered to d.
func (d Destination) TakesBlocksOf(other Destination) bool {
	essence := func(d Destination) Destination {
		d.To, d.OrderBy = d.To.Essence(), ""
		return d
	}
	// As JSON, a plan that was stored is the same as the one that was planned.
	a, errA := json.Marshal(essence(d))
	b, errB := json.Marshal(essence(other))
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

func (d Destination) writing() connectors.Writing {
	return connectors.Writing{Result: d.Result(d.Columns, d.Changing), AtLeastOnce: d.AtLeastOnce}
}

// CheckSink reports what OpenSink would refuse, and changes nothing. fresh is connectors.SinkRun's.
func (c *Connections) CheckSink(ctx context.Context, target Destination, fresh bool) error {
	w := target.writing()
	w.Fresh = fresh
	return target.To.Spec.Check(ctx, c.Env(target.To.Connection), w)
}

// OpenSink gets ready to write to a target. The run's ID is the destination's SinkID.
func (c *Connections) OpenSink(ctx context.Context, target Destination, run connectors.SinkRun) (connectors.Sink, error) {
	w := target.writing()
	w.SinkRun = run
	env := c.Env(target.To.Connection)
	if results := c.Results[target.Output]; results != nil {
		host := c.Host
		host.Stdout, env.Host = results, &host
	}
	sink, err := target.To.Spec.Open(ctx, env, w)
	if rehearsal := c.Rehearsals[target.Output]; rehearsal != nil && err == nil {
		sink = &rehearsingSink{Sink: sink, target: rehearsal}
	}
	return sink, err
}

// Preview gives the DDL that opening a plan's targets would run.
func (c *Connections) Preview(ctx context.Context, p *plan.Plan) (all []connectors.Statement, _ error) {
	for _, target := range DestinationsOf(p) {
		spec, ok := target.To.Spec.(connectors.Previewer)
		if !ok {
			continue
		}
		statements, err := spec.Preview(ctx, c.Env(target.To.Connection), target.writing())
		all = append(all, statements...)
		if err != nil {
			return all, err
		}
	}
	return all, nil
}

// Prepare runs the DDL that a target needs, if it is of a kind that has any. With fresh, it
// also refuses a target that a new state could not start on.
func (c *Connections) Prepare(ctx context.Context, target Destination, fresh bool, notify func(message string)) error {
	if _, ok := target.To.Spec.(connectors.Previewer); !ok {
		return nil
	}
	opened, err := c.OpenSink(ctx, target, connectors.SinkRun{Fresh: fresh, Notify: notify})
	if err != nil {
		return err
	}
	return opened.Close()
}

// EndTransactions ends any that a state, or a slot of one, has left open in a plan's targets.
func (c *Connections) EndTransactions(ctx context.Context, p *plan.Plan, stateID string) error {
	for _, target := range DestinationsOf(p) {
		if err := c.ClearSink(ctx, target, stateID); err != nil {
			return err
		}
	}
	return nil
}

// ClearSink is EndTransactions for one target.
func (c *Connections) ClearSink(ctx context.Context, target Destination, stateID string) error {
	spec, ok := target.To.Spec.(connectors.Clearer)
	if !ok || stateID == "" {
		return nil
	}
	w := target.writing()
	w.ID = target.SinkID(stateID)
	return spec.Clear(ctx, c.Env(target.To.Connection), w)
}
