package pipeline

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"braid/connectors"
	"braid/exec"
	"braid/exec/feed"
	"braid/storage"
)

// inputs reads a run's sources into its dataflow, a round at a time.
type inputs struct {
	*env
	dataflow *exec.Dataflow
	// receive takes the rows that other workers have sent, and salvage ends the epoch after a
	// source has failed.
	receive func() (bytes int, flooded bool, _ error)
	salvage func() error

	// readers has one for each source that has been opened.
	readers []*reader
	// logs has those that the readers share.
	logs connectors.Logs
	// hasNewSource is set if one of them had no stored position.
	hasNewSource bool
	round        []work
	// reading ends when the pipeline is told to stop.
	reading context.Context
	// wake is raised by a source that has records.
	wake    signal
	fetches *fetchSchedule
	// stalled is set when a round has had to wait, as for a schema.
	stalled atomic.Bool
	// lastLarge is the time of the last large round, or zero once its buffers have been released.
	lastLarge time.Time
	// records counts those of this run.
	records int64
	// oldest is the lowest timestamp of the epoch's stream records, or zero.
	oldest int64
}

func newInputs(e *env, receive func() (int, bool, error), salvage func() error) *inputs {
	return &inputs{env: e, receive: receive, salvage: salvage, wake: newSignal(), fetches: newFetchSchedule(e.Plan), logs: connectors.Logs{}}
}

// work is a chunk on its way through a round.
type work struct {
	reader    *reader
	partition *exec.Partition
	chunk     connectors.Chunk
}

// parallelRecords is the size of a round that is worth waking other cores for.
const parallelRecords = 4096

// open learns each partition's position. reading outlasts ctx.
func (in *inputs) open(ctx, reading context.Context) error {
	in.reading = reading
	if err := in.openDatabases(ctx); err != nil {
		return err
	}
	for i := range in.Plan.Sources {
		resume, err := in.storedPositions(i)
		if err != nil {
			return err
		}
		in.hasNewSource = in.hasNewSource || len(resume) == 0
		r := newReader(in, i)
		if err := in.openReader(ctx, r, resume); err != nil {
			return fmt.Errorf("%s: %w", r.plan.Name, err)
		}
		in.readers = append(in.readers, r)
	}
	for connection, log := range in.logs {
		if err := in.Monitor.Retry(ctx, connection, func() error { return log.Start(ctx) }); err != nil {
			return fmt.Errorf("%s: %w", connection, err)
		}
	}
	in.dataflow.SetTime(in.Config.Now())
	if _, _, err := in.read(); err != nil {
		return err
	}
	return in.watchCompaction(0)
}

func (in *inputs) openDatabases(ctx context.Context) error {
	for _, file := range in.Plan.Databases() {
		database, err := in.Endpoints.OpenDatabase(ctx, connectors.Path(file))
		if err != nil {
			return err
		}
		in.databases[file] = database
	}
	return nil
}

func (in *inputs) openReader(ctx context.Context, r *reader, resume map[int32]connectors.Position) (err error) {
	if in.draining() {
		r.source, r.positions = elsewhere{}, resume
		return nil
	}
	r.newDecoder, err = r.openFormat(in.Plan.SourceToDecode(r.index))
	if err != nil {
		return err
	}
	run := connectors.SourceRun{
		Resume: resume, Rewound: len(in.dataflow.Rewound(r.index)) > 0, Scratch: in.Scratch, AnyOrder: in.Plan.TakesAnyOrder(r.index),
		StateID: in.StateID, Epoch: in.groupEpoch(in.state.Epoch()), Current: r.plan.IsCurrentTable(), Logs: in.logs,
		Wake: in.wake.raise, Warn: in.Monitor.Warn, Throttled: in.Monitor.Throttled,
	}
	if in.fetches.covers(r.plan) {
		run.NextFetch = in.fetches.next
	}
	switch {
	case in.Owns == nil:
		run.RunID = rand.Text()[:8]
	case r.plan.Origin.Partitioned || r.plan.Origin.Logged:
		run.Owns = func(partition int32) bool { return in.Owns(r.index, partition) }
		run.Enrol = in.Enrol(r.index)
	case !in.Owns(r.index, 0):
		r.source = elsewhere{}
		return nil
	}
	p := in.Plan
	if len(resume) == 0 && len(in.History.Catchups) > 0 {
		p = WithCatchups(p, in.History, in.dataflow.Stats())
	}
	return in.Monitor.Retry(ctx, r.plan.Name, func() (err error) {
		r.source, err = in.Endpoints.OpenSource(ctx, p, r.index, run)
		return err
	})
}

// adoptZones has inferred times read in the zones of the targets' columns. It goes before any
// record is decoded.
func (in *inputs) adoptZones(zones [][]*time.Location) (err error) {
	for i := 0; i < len(in.readers) && err == nil && !in.draining(); i++ {
		if source := in.Plan.SourceInZones(i, zones...); source != nil {
			in.readers[i].newDecoder, err = in.readers[i].openFormat(source)
		}
	}
	return err
}

func (in *inputs) close() {
	for _, r := range in.readers {
		r.compaction.stop()
		if err := r.source.Close(); err != nil {
			in.Monitor.Notify(true, "closing %s: %v", r.plan.Name, err)
		}
	}
	in.readers = nil
}

// read takes one round of what the sources have ready through the dataflow. It
// returns the number of records and their size.
func (in *inputs) read() (records, bytes int, _ error) {
	in.round = in.round[:0]
	bytes, flooded, err := in.receive()
	if err != nil || flooded {
		return 0, bytes, err
	}
	for _, log := range in.logs {
		log.Cut()
	}
	// Tables are applied before the streams are asked for more.
	for _, tables := range [...]bool{true, false} {
		first := len(in.round)
		if err := in.poll(tables); err != nil {
			return 0, 0, err
		}
		newRecords, newBytes, err := in.apply(in.round[first:])
		if err != nil {
			return 0, 0, err
		}
		records, bytes = records+newRecords, bytes+newBytes
	}
	in.dataflow.AlignWatermarks(func(source int, partition int32, paused bool) { in.readers[source].source.Pause(partition, paused) })
	return records, bytes, nil
}

// poll adds to the round what the tables with no WATERMARK have ready, or else the other sources.
func (in *inputs) poll(tables bool) error {
	reloading := slices.ContainsFunc(in.round, func(w work) bool {
		return w.chunk.Next.Load > 0 && (len(w.chunk.Records) > 0 || !w.chunk.CaughtUp)
	})
	for i, r := range in.readers {
		// A source's first poll names its partitions, and brings no records.
		if in.dataflow.IsCurrentTable(i) != tables || r.positions != nil && (!in.dataflow.MayRead(i) || reloading) {
			continue
		}
		chunks, err := r.pollBehindTables()
		if errors.Is(err, connectors.ErrRetryable) {
			in.Monitor.SetTrouble(r.plan.Name, err)
		} else if err != nil {
			err = fmt.Errorf("%s: %w", r.plan.Name, err)
			if r.plan.Origin.Expires && in.records > 0 {
				err = errors.Join(err, in.salvage())
			}
			return err
		}
		if r.positions == nil {
			r.positions = map[int32]connectors.Position{}
		}
		for _, chunk := range chunks {
			in.round = append(in.round, work{r, in.dataflow.Partition(i, chunk.Partition), chunk})
			if len(chunk.Records) > 0 || chunk.Supply != connectors.More {
				in.Monitor.ClearTrouble(r.plan.Name, true)
			}
		}
		if growing, is := r.source.(connectors.Growing); is {
			in.dataflow.SetCompleteAt(i, growing.CompleteAt())
		}
	}
	return nil
}

// apply takes chunks through the dataflow, and returns the number of records and their size.
func (in *inputs) apply(round []work) (records, bytes int, _ error) {
	for _, w := range round {
		if err := w.reader.schemas.meetChunk(&w.chunk); err != nil {
			return 0, 0, err
		}
		records += len(w.chunk.Records)
		for j := range w.chunk.Records {
			record := &w.chunk.Records[j]
			bytes += len(record.Value)
			if record.Time > 0 && w.reader.plan.Table == nil && (in.oldest == 0 || record.Time < in.oldest) {
				in.oldest = record.Time
			}
		}
	}
	pool := in.dataflow.Pool
	if records < parallelRecords {
		pool.Workers = 1
	} else if !in.isLive() {
		pool.Patience = 0
	}
	if err := pool.ForEach(len(round), func(worker, i int) error { return round[i].reader.decodeChunk(worker, &round[i]) }); err != nil {
		return 0, 0, err
	}
	for _, w := range round {
		w.reader.positions[w.chunk.Partition] = w.chunk.Next
		in.dataflow.Observe(w.partition, feed.News{
			Records:   len(w.chunk.Records),
			Lag:       w.chunk.Lag,
			Next:      w.chunk.Next.Offset,
			Drained:   w.chunk.Supply == connectors.Drained,
			Finished:  w.chunk.Supply == connectors.Finished,
			CaughtUp:  w.chunk.CaughtUp,
			Load:      w.chunk.Next.Load,
			Unordered: w.chunk.Unordered,
			Retired:   w.chunk.Retired,
			Joined:    w.chunk.Joined,
			Label:     labelAt(w.chunk.Next),
		})
	}
	in.records += int64(records)
	followed, err := in.dataflow.FollowUp(func(source int, partition int32) string {
		return in.readers[source].fileOf(in.readers[source].positions[partition])
	})
	return records, bytes + followed, err
}

// isLive reports whether the last round took all that its topics had.
func (in *inputs) isLive() bool {
	return !slices.ContainsFunc(in.round, func(w work) bool { return w.chunk.Lag > 0 || !w.reader.plan.Origin.Unbounded })
}

func (in *inputs) mayReadAll() bool {
	for i := range in.readers {
		if !in.dataflow.MayRead(i) {
			return false
		}
	}
	return true
}

// positions gives the stored ones of a source that has not been opened, as far as they can be read.
func (in *inputs) positions(source int) map[int32]connectors.Position {
	if source < len(in.readers) {
		return in.readers[source].positions
	}
	positions, _ := in.storedPositions(source) // the source then fails to open
	return positions
}

// storedPositions returns where the last commit left a source.
func (in *inputs) storedPositions(source int) (map[int32]connectors.Position, error) {
	positions, rewound := map[int32]connectors.Position{}, in.dataflow.Rewound(source)
	if in.Starts != nil {
		maps.Copy(positions, in.Starts(source))
	}
	for partition, stored := range in.dataflow.Positions(source) {
		var position connectors.Position
		if err := storage.DecodeJSON("a position", stored, &position); err != nil {
			return nil, err
		}
		switch {
		case !slices.Contains(rewound, partition):
			positions[partition] = position
		case in.Plan.Sources[source].Origin.Logged:
			position.Reread = true
			positions[partition] = position
		case in.Plan.Sources[source].Origin.Files, in.Plan.Sources[source].Origin.Reloads:
			// A file keeps its partition, and its readings their order.
			positions[partition] = connectors.Position{File: position.File, Load: position.Load}
		case in.Starts != nil:
			positions[partition] = connectors.Position{Offset: connectors.Oldest}
		}
	}
	return positions, nil
}

func (in *inputs) encodePosition(source int, partition int32) json.RawMessage {
	encoded, _ := json.Marshal(in.readers[source].positions[partition]) // numbers and a string always marshal
	return encoded
}

// elsewhere stands in for a source that this worker does not read: a file that is another's,
// or any while the shuffle drains.
type elsewhere struct{}

func (elsewhere) Poll() ([]connectors.Chunk, error) { return nil, nil }

func (elsewhere) Pause(int32, bool) {}

func (elsewhere) Acknowledge(context.Context, uint64, map[int32]connectors.Position) error {
	return nil
}

func (elsewhere) Close() error { return nil }
