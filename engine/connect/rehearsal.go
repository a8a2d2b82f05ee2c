package connect

import (
	"context"
	"errors"
	"fmt"
	"time"

	"braid/api"
	"braid/column"
	"braid/connectors"
	"braid/planner/plan"
)

// Rehearse has the query that stands in for a pipeline reject what the pipeline's targets would.
// It changes nothing in them, and warns of one that it cannot reach or that would be refused.
func (c *Connections) Rehearse(ctx context.Context, p *plan.Plan, warn func(api.Notice)) {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	c.Rehearsals = map[plan.ID]connectors.Rehearsal{}
	for _, target := range DestinationsOf(p) {
		spec, ok := target.To.Spec.(connectors.Rehearser)
		if !ok || target.Letters {
			continue
		}
		rehearsal, err := spec.Rehearse(ctx, c.Env(target.To.Connection), target.writing())
		// Under state = 'destination', the query shows other rows than the target takes.
		if target.Sides == nil {
			c.Rehearsals[target.Output] = rehearsal
		}
		if errors.Is(err, connectors.ErrRetryable) || errors.Is(err, context.DeadlineExceeded) {
			warn(api.Notice{Pipeline: p.Name, Warning: true, Text: fmt.Sprintf("the rows are not checked against %s, which is out of reach", target.To.FullName())})
		} else if err != nil {
			warn(api.Notice{Pipeline: p.Name, Warning: true, Text: fmt.Sprintf("CREATE would be refused: %v", err)})
		}
	}
}

// rehearsingSink shows only the rows that another target would take.
type rehearsingSink struct {
	connectors.Sink
	target connectors.Rehearsal
}

func (s *rehearsingSink) Zones() []*time.Location { return s.target.Zones() }

func (s *rehearsingSink) NewEncoder() connectors.Encoder {
	return &rehearsingEncoder{Encoder: s.Sink.NewEncoder(), target: s.target.NewEncoder()}
}

type rehearsingEncoder struct {
	connectors.Encoder
	target connectors.Encoder
	// discarded is the buffer into which the target's encoder is emptied.
	discarded []byte
}

func (e *rehearsingEncoder) Append(rows *column.Batch, from, to int, reject func(row int, reason error)) {
	e.target.Append(rows, from, to, func(row int, reason error) {
		e.Encoder.Append(rows, from, row, reject)
		reject(row, reason)
		from = row + 1
	})
	e.Encoder.Append(rows, from, to, reject)
}

func (e *rehearsingEncoder) Seal(dst []byte) (_ []byte, err error) {
	e.discarded, err = e.target.Seal(e.discarded[:0])
	if err != nil {
		return nil, err
	}
	return e.Encoder.Seal(dst)
}
