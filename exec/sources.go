package exec

import (
	"encoding/json"
	"slices"
	"time"

	"braid/exec/feed"
	"braid/exec/nanos"
	"braid/planner/plan"
	"braid/storage"
)

// Partition returns a partition of a source. A new one starts at the source's
// watermark, which therefore never falls.
func (d *Dataflow) Partition(source int, id int32) *Partition {
	s := d.sources[source]
	if p := s.byID[id]; p != nil {
		return p
	}
	watermark := s.time.Watermark()
	if d.worker != nil && !d.worker.assembled {
		watermark = nanos.Min // some partition that has not been heard of may be lower
	}
	p := s.addPartition(id, watermark)
	p.openReaders()
	return p
}

// Intake returns a worker's intake, set to take the records of a partition, which may
// be a file. One worker at a time has a partition, and it ends with Flush.
func (d *Dataflow) Intake(worker int, p *Partition, file string) (_ *Intake, err error) {
	s := p.source
	if s.intakes[worker] == nil {
		s.intakes[worker], err = newIntake(s, worker)
		if err != nil {
			return nil, err
		}
	}
	in := s.intakes[worker]
	in.partition, in.file, in.only = p, file, nil
	p.changes.Attach(in.Decoded, changeIntake{in})
	in.loadUnits()
	return in, nil
}

// DropIntakes frees their buffers, between two rounds.
func (d *Dataflow) DropIntakes() {
	for _, s := range d.sources {
		clear(s.intakes)
		for _, p := range s.partitions {
			p.changes.Attach(nil, nil)
		}
	}
}

// Positions returns what the last commit stored for each partition of a source.
func (d *Dataflow) Positions(source int) map[int32]json.RawMessage {
	positions := map[int32]json.RawMessage{}
	for _, p := range d.sources[source].partitions {
		positions[p.id] = p.summary.Position
	}
	return positions
}

// StoredPositions is Dataflow.Positions for a state that has not been loaded.
func StoredPositions(state *storage.Pipeline, source plan.ID) (map[int32]json.RawMessage, error) {
	partitions, err := state.Tasks(uint16(source))
	positions := map[int32]json.RawMessage{}
	for i := 0; i < len(partitions) && err == nil; i++ {
		var summary partitionSummary
		err = state.Task(storage.TaskID{Group: uint16(source), Index: partitions[i]}).LoadSummary(&summary)
		positions[int32(partitions[i])] = summary.Position
	}
	return positions, err
}

// Rewound lists the partitions that are to be read from their start, whatever their positions.
func (d *Dataflow) Rewound(source int) (ids []int32) {
	for _, p := range d.sources[source].partitions {
		if p.rewound {
			ids = append(ids, p.id)
		}
	}
	return ids
}

// Observe takes in news of a partition, after the records that came with it.
func (d *Dataflow) Observe(p *Partition, news feed.News) {
	p.summary.Next = news.Next
	reached := news.Next >= p.summary.RereadTo
	if p.source.plan.Origin.Logged {
		reached = news.CaughtUp
	}
	if reached || news.Finished || news.Drained {
		p.summary.RereadTo = 0
	}
	if news.Load > 0 {
		p.observeLoad(news)
	}
	p.summary.Label = news.Label
	if news.Joined && d.worker != nil && !d.worker.assembled && p.summary.Position == nil {
		p.time.Join()
	}
	p.time.Observe(news)
}

// SetCompleteAt takes a time at which a source had no topics but those observed, or zero.
func (d *Dataflow) SetCompleteAt(source int, at time.Time) { d.sources[source].time.SetCompleteAt(at) }

// labelOf names a partition of a source of several topics, whichever worker reads it.
func (s *source) labelOf(id int32) feed.Label {
	if p := s.byID[id]; p != nil {
		return p.summary.Label
	} else if find := s.dataflow.config.LabelOf; find != nil && s.plan.Origin.Several {
		return find(s.index, id)
	}
	return feed.Label{}
}

// MayRead reports whether a source's records may be taken yet. At every start, the tables
// with no WATERMARK catch up before the sources that they meet are read, as does any that is read again.
func (d *Dataflow) MayRead(source int) bool {
	s := d.sources[source]
	if d.worker.waits() || s.isSweeping() {
		return false
	}
	return s.isCurrentTable() || s.isRereading() || s.group.tablesCaughtUp() && !d.holdsTime()
}

// IsCurrentTable reports whether a source is a table with no WATERMARK.
func (d *Dataflow) IsCurrentTable(source int) bool { return d.sources[source].isCurrentTable() }

// WaitsFor reports whether a stream's records must not be read ahead of another source's, since
// that is a table with no WATERMARK which their rows may meet.
func (d *Dataflow) WaitsFor(stream, table int) bool {
	return d.sources[table].isCurrentTable() && d.sources[stream].group == d.sources[table].group
}

// Finished reports whether this run has read all that it will. In a cluster, every worker
// has then also delivered all its rows.
func (d *Dataflow) Finished() bool {
	if d.worker != nil {
		return d.worker.allEnded() == d.worker.lastEnd()
	}
	return d.hasReadAll() && !d.Releasing() && !slices.ContainsFunc(d.stages, (*stage).hasUnfilled)
}

func (d *Dataflow) hasReadAll() bool {
	return !slices.ContainsFunc(d.sources, func(s *source) bool { return s.time.IsUnknown() || s.hasMore() })
}

// ReadTo gives the offset that a partition has been read to, by whichever worker, and whether
// this run will read no more of it.
func (d *Dataflow) ReadTo(source int, partition int32) (next int64, finished bool) {
	return d.sources[source].time.ReadTo(partition)
}

// RestartIdleTimers follows a time in which the pipeline was not reading.
func (d *Dataflow) RestartIdleTimers() {
	for _, g := range d.groups {
		g.RestartIdleTimers()
	}
}

// AlignWatermarks pauses the partitions that are far ahead of the others in event time, and
// resumes them. It calls set for each change.
func (d *Dataflow) AlignWatermarks(set func(source int, partition int32, paused bool)) {
	for _, g := range d.groups {
		g.Align(d.memory.isShort, func(source plan.ID, partition int32, paused bool) { set(d.sourceAt[source], partition, paused) })
	}
}
