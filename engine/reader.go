package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"braid/connectors"
	"braid/connectors/kafka"
	"braid/exec"
	"braid/planner"
	"braid/storage"
)

// reader is one source of a running pipeline.
type reader struct {
	plan   *planner.Source
	source connectors.Source
	// positions is where each partition's next record is.
	positions map[int32]connectors.Position
	// decoders has one for each worker, made when it is first needed.
	decoders   []connectors.Decoder
	newDecoder func() connectors.Decoder
	// key lists the decoded columns of a table's primary key.
	key []int
	// gaveRows is set once a record of this run has given a row.
	gaveRows atomic.Bool
}

func newReader(plan *planner.Source, workers int) *reader {
	r := &reader{plan: plan, decoders: make([]connectors.Decoder, workers)}
	if plan.Table != nil {
		// A computed part of the key is made from the columns that it reads.
		needed := slices.Clone(plan.Table.Key)
		for _, derived := range slices.Backward(plan.Derived) {
			if slices.Contains(needed, derived.Field) {
				needed = append(needed, derived.Value.Columns()...)
			}
		}
		decoded := exec.DecodedFields(plan)
		for _, field := range needed {
			if i := slices.Index(decoded, field); i >= 0 && !slices.Contains(r.key, i) {
				r.key = append(r.key, i)
			}
		}
	}
	return r
}

// work is a chunk on its way through a round.
type work struct {
	reader    *reader
	partition *exec.Partition
	chunk     connectors.Chunk
}

// parallelRecords is the size of a round that is worth waking other cores for.
const parallelRecords = 4096

// read takes one round of what the sources have ready through the dataflow. It
// returns the number of records and their size.
func (p *pipeline) read() (records, bytes int, err error) {
	p.round = p.round[:0]
	if s := p.shift; s != nil && s.shuffle != nil {
		if bytes, err = p.receive(); err != nil || s.flooded {
			return 0, bytes, err
		}
	}
	// Tables go first, so that no stream is read beside a file that is being reloaded.
	reloading := false
	for _, i := range p.tablesFirst() {
		r := p.readers[i]
		// A source's first poll names its partitions, and brings no records.
		if r.positions != nil && (!p.dataflow.MayRead(i) || reloading && !p.dataflow.IsCurrentTable(i)) {
			continue
		}
		chunks, err := r.source.Poll()
		if errors.Is(err, connectors.ErrRetryable) {
			p.monitor.setTrouble(r.plan.Name, err)
		} else if err != nil {
			return 0, 0, errors.Join(fmt.Errorf("%s: %w", r.plan.Name, err), p.keepWhatWasRead(r))
		}
		if r.positions == nil {
			r.positions = map[int32]connectors.Position{}
		}
		for _, chunk := range chunks {
			p.round = append(p.round, work{r, p.dataflow.Partition(i, chunk.Partition), chunk})
			records += len(chunk.Records)
			reloading = reloading || chunk.Next.Load > 0 && (len(chunk.Records) > 0 || !chunk.CaughtUp)
			for j := range chunk.Records {
				record := &chunk.Records[j]
				bytes += len(record.Value)
				if record.Time > 0 && r.plan.Table == nil && (p.oldest == 0 || record.Time < p.oldest) {
					p.oldest = record.Time
				}
			}
			if len(chunk.Records) > 0 || chunk.Supply != connectors.More {
				p.monitor.clearTrouble(r.plan.Name, true)
			}
		}
	}

	workers := p.config.Workers
	if records < parallelRecords {
		workers = 1
	}
	if err := exec.ForEach(workers, len(p.round), p.decode); err != nil {
		return 0, 0, err
	}
	for _, w := range p.round {
		w.reader.positions[w.chunk.Partition] = w.chunk.Next
		p.dataflow.Observe(w.partition, exec.News{
			Records:  len(w.chunk.Records),
			Lag:      w.chunk.Lag,
			Next:     w.chunk.Next.Offset,
			Drained:  w.chunk.Supply == connectors.Drained,
			Finished: w.chunk.Supply == connectors.Finished,
			CaughtUp: w.chunk.CaughtUp,
			Load:     w.chunk.Next.Load,
		})
	}
	p.dataflow.Pace(func(source int, partition int32, paused bool) { p.readers[source].source.Pause(partition, paused) })
	p.records += int64(records)
	return records, bytes, nil
}

// keepWhatWasRead ends the epoch where a topic can be read no further. Its records up to
// there may be gone from Kafka, so no later run could read them again.
func (p *pipeline) keepWhatWasRead(failed *reader) error {
	if failed.plan.Kafka == nil || p.records == 0 {
		return nil
	}
	if err := p.advance(); err != nil {
		return err
	}
	if err := p.checkInput(false); err != nil {
		return err
	}
	return p.commit()
}

func (p *pipeline) tablesFirst() []int {
	if p.pollOrder == nil {
		for _, tables := range []bool{true, false} {
			for i := range p.readers {
				if p.dataflow.IsCurrentTable(i) == tables {
					p.pollOrder = append(p.pollOrder, i)
				}
			}
		}
	}
	return p.pollOrder
}

// storedPositions returns where the last commit left a source.
func (p *pipeline) storedPositions(source int) (map[int32]connectors.Position, error) {
	positions, rewound := map[int32]connectors.Position{}, p.dataflow.Rewound(source)
	for partition, stored := range p.dataflow.Positions(source) {
		var position connectors.Position
		if err := json.Unmarshal(stored, &position); err != nil {
			return nil, fmt.Errorf("%w: a position: %w", storage.ErrCorrupt, err)
		}
		switch {
		case !slices.Contains(rewound, partition):
			positions[partition] = position
		case p.plan.Sources[source].File != nil:
			// A file keeps its partition, and its readings their order.
			positions[partition] = connectors.Position{File: position.File, Load: position.Load}
		case p.shift != nil:
			positions[partition] = connectors.Position{Offset: kafka.Oldest}
		}
	}
	if p.shift != nil {
		return p.shift.resumeAt(source, positions), nil
	}
	return positions, nil
}

func (p *pipeline) encodePosition(source int, partition int32) json.RawMessage {
	encoded, _ := json.Marshal(p.readers[source].positions[partition]) // numbers and a string always marshal
	return encoded
}
