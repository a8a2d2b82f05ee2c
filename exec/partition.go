package exec

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"braid/planner"
	"braid/storage"
)

// source is a stream or table, and the partitions known of it.
type source struct {
	index   int
	plan    *planner.Source
	readers []reader
	// lead is how far a partition may run ahead of the slowest.
	lead       time.Duration
	partitions []*Partition
	// others stand in for the partitions that a cluster's other workers read. byID has both.
	others []*Partition
	byID   map[int32]*Partition
	// intakes has one for each worker, made when it is first needed.
	intakes []*Intake
}

// Partition is the task that times and counts the rows of one partition.
type Partition struct {
	source  *source
	id      int32
	store   *storage.Task
	summary partitionSummary
	activity
	// rewound is set where this run is to begin at the start again.
	rewound bool
	// past is nil for most sources, even once it has been opened.
	past       *pastValues
	pastOpened bool
}

// partitionSummary is what a partition stores.
type partitionSummary struct {
	Position json.RawMessage
	// HighestTime is the highest event time so far, and HighestStamp the highest
	// record timestamp.
	HighestTime, HighestStamp int64
	Watermark                 int64
	// Deleted is, straight after a database's delete, the hash of its record's key. Its
	// tombstone follows.
	Deleted uint64 `json:",omitempty"`
	// GapAt is the offset of the last change with no key that could not be decoded.
	GapAt int64 `json:",omitempty"`
	// LoadedAt is, for a file that is refreshed, the time of its last whole reading.
	LoadedAt int64 `json:",omitempty"`
	Load     load  `json:",omitzero"`
	// Next is the offset of the next record.
	Next int64
	rereading

	Read, Skipped, Rejected, Late int64
	// Flows has an element for each of the source's readers.
	Flows []flowCounts
}

func (d *Dataflow) openSource(index int) (*source, error) {
	s := &source{
		index:   index,
		plan:    &d.plan.Sources[index],
		readers: d.readersOf(index, false),
		byID:    map[int32]*Partition{},
		intakes: make([]*Intake, d.config.Workers),
	}
	s.lead = d.allowedLead(s.readers)
	var stored []uint32
	for _, state := range d.states() {
		ids, err := state.Tasks(uint16(index))
		if stored = append(stored, ids...); err != nil {
			return nil, err
		}
	}
	for _, id := range stored {
		p := d.addPartition(s, int32(id), beforeAll)
		if err := p.store.LoadSummary(&p.summary); err != nil {
			return nil, err
		}
		if len(p.summary.Flows) != len(s.readers) {
			return nil, fmt.Errorf("%w: the counts of %s", storage.ErrCorrupt, s.plan.Name)
		}
		if rereads := d.config.History.RereadsOf(index); p.summary.Rereads < rereads {
			p.rewind(rereads)
		}
	}
	return s, nil
}

func (d *Dataflow) addPartition(s *source, id int32, watermark int64) *Partition {
	p := &Partition{
		source: s,
		id:     id,
		store:  d.stateOf(s.index, id).Task(storage.TaskID{Group: uint16(s.index), Index: uint32(id)}),
		summary: partitionSummary{
			HighestTime: beforeAll, HighestStamp: beforeAll, Watermark: watermark,
			Flows: make([]flowCounts, len(s.readers)), rereading: rereading{Rereads: d.config.History.RereadsOf(s.index)},
		},
		activity: activity{quietSince: d.now},
	}
	s.partitions, s.byID[id] = append(s.partitions, p), p
	return p
}

// Partition returns a partition of a source. A new one starts at the source's
// watermark, which therefore never falls.
func (d *Dataflow) Partition(source int, id int32) *Partition {
	s := d.sources[source]
	if p := s.byID[id]; p != nil {
		return p
	}
	watermark, _ := s.watermark()
	if d.worker != nil && !d.worker.assembled {
		watermark = beforeAll // some partition that has not been heard of may be lower
	}
	return d.addPartition(s, id, watermark)
}

// Positions returns what the last commit stored for each partition of a source.
func (d *Dataflow) Positions(source int) map[int32]json.RawMessage {
	positions := map[int32]json.RawMessage{}
	for _, p := range d.sources[source].partitions {
		positions[p.id] = p.summary.Position
	}
	return positions
}

// everywhere yields the source's partitions, whichever worker reads them.
func (s *source) everywhere(yield func(*Partition) bool) {
	for _, list := range [...][]*Partition{s.partitions, s.others} {
		for _, p := range list {
			if !yield(p) {
				return
			}
		}
	}
}

// watermark is the lowest of the partitions', and holder the partition that has it.
func (s *source) watermark() (watermark int64, holder *Partition) {
	for p := range s.everywhere {
		if holder == nil || p.summary.Watermark < holder.summary.Watermark {
			holder = p
		}
	}
	if holder == nil {
		return beforeAll, nil
	}
	return holder.summary.Watermark, holder
}

// furthestAhead is how far past its partition's clock an event time may lie.
const furthestAhead = 24 * time.Hour

// earliestClock keeps a producer that leaves timestamps at zero from stopping time.
var earliestClock = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()

// clock is the wall clock, or the highest record timestamp where that is earlier,
// so that a backfill judges event times as the live run did.
func (p *Partition) clock(now int64) int64 {
	if stamp := p.summary.HighestStamp; earliestClock < stamp && stamp < now {
		return stamp
	}
	return now
}

var errNoRecordTime = errors.New("the record has no timestamp, which is its event time")

// checkTime refuses an event time that is too far ahead to be believed.
func (p *Partition) checkTime(t, now int64) error {
	if clock := p.clock(now); t > shift(clock, furthestAhead) {
		return fmt.Errorf("its event time, %s, is over a day ahead of its partition's clock, %s", formatTime(t), formatTime(clock))
	}
	return nil
}

// raiseWatermark takes in a row's event time.
func (p *Partition) raiseWatermark(t, now int64) {
	s := &p.summary
	s.HighestTime = max(s.HighestTime, t)
	s.Watermark = max(s.Watermark, shift(min(s.HighestTime, p.clock(now)), -p.source.plan.Time.Disorder))
	p.gaveRow = true
}

func formatTime(t int64) string { return time.Unix(0, t).UTC().Format(time.RFC3339Nano) }
