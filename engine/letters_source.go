package engine

import (
	"context"
	"errors"
	"fmt"

	"braid/column"
	"braid/connectors"
	"braid/connectors/clickhouse"
	"braid/connectors/kafka"
	"braid/planner"
	"braid/storage"
)

// letterSource reads braid.dead_letters: the letters that each pipeline has now.
type letterSource struct {
	// left begins with the letters that are being read, from next on.
	left      []pipelineLetters
	announced bool
	next      uint64
	offset    int64
	// rest has the rows of the letter next, which is a block, that have not been given.
	rest [][]byte
}

// pipelineLetters are a pipeline's, or in a cluster those of one of its slots.
type pipelineLetters struct {
	pipeline string
	storage.Letters
}

func (c *connections) openLetters(ctx context.Context) (connectors.Source, error) {
	if c.peers != nil {
		all, err := c.peers.allLetters(ctx)
		return &letterSource{left: all}, err
	}
	s := &letterSource{}
	store, err := c.store()
	if store == nil {
		return s, err
	}
	names, err := store.Pipelines()
	for _, name := range names {
		stored, found, errLoad := loadDefinition(store, name)
		letters, errLetters := store.Letters(name)
		if err = errors.Join(err, errLoad, errLetters); found {
			s.left = append(s.left, pipelineLetters{stored.Plan.Name, letters})
		}
	}
	return s, err
}

func (s *letterSource) Poll() ([]connectors.Chunk, error) {
	chunk := connectors.Chunk{}
	if s.announced && len(s.left) > 0 {
		if err := s.read(&chunk); err != nil {
			return nil, err
		}
	}
	if s.announced = true; len(s.left) == 0 {
		chunk.Supply, chunk.CaughtUp = connectors.Finished, true
	}
	return []connectors.Chunk{chunk}, nil
}

func (s *letterSource) read(chunk *connectors.Chunk) error {
	const chunkBytes = 1 << 20
	row, size := column.NewBatch(column.Types(planner.DeadLetterFields)), 0
	give := func(letter *storage.DeadLetter) {
		row.Reset()
		appendLetter(row, s.left[0].pipeline, letter)
		var value []byte
		for i, field := range planner.DeadLetterFields {
			value = row.Columns[i].AppendJSON(fmt.Appendf(value, ",%q:", field.Name), 0)
		}
		value[0] = '{'
		s.offset, size = s.offset+1, size+len(value)
		chunk.Records = append(chunk.Records, connectors.Record{Value: append(value, '}'), Offset: s.offset, Time: connectors.NoTime})
	}
	err := s.left[0].From(s.next, func(letter storage.DeadLetter) (err error) {
		if size >= chunkBytes {
			return storage.ErrStopScan
		}
		if letter.Number != s.next {
			s.next, s.rest = letter.Number, nil // that block may have been retried meanwhile
		}
		if letter.Retry != storage.RetryBlock {
			// As JSON, with its bytes twice, a record of this length is still one that can be read.
			letter.Record = head(letter.Record, 4<<20)
			give(&letter)
		} else if len(s.rest) == 0 {
			s.rest, err = rowsOfBlock(&letter)
		}
		for ; len(s.rest) > 0 && size < chunkBytes; s.rest = s.rest[1:] {
			letter.Row = s.rest[0]
			give(&letter)
		}
		if len(s.rest) == 0 {
			s.next++
		}
		return err
	})
	if size < chunkBytes {
		s.left, s.next, s.rest = s.left[1:], 0, nil
	}
	return err
}

func rowsOfBlock(letter *storage.DeadLetter) ([][]byte, error) {
	aside, err := letter.Block()
	if err != nil {
		return nil, err
	} else if kafka.IsBlock(aside.Data) {
		return kafka.BlockRows(aside.Data, aside.Rows)
	}
	return clickhouse.BlockRows(aside.Data)
}

func (*letterSource) Pause(int32, bool) {}

func (*letterSource) Acknowledge(context.Context, uint64, map[int32]connectors.Position) error {
	return nil
}

func (*letterSource) Close() error { return nil }
