package exec

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"braid/planner"
)

// report is how time passes in a cluster. With each commit a worker sends one to every
// slot, behind its rows, so whoever has a report has all the rows that it speaks of.
//
// A shard goes by the lowest of the reports that its slot has heard. Only a partition's owner
// moves its watermark, by the rules of one machine, for which the others' partitions are
// filled in from their reports.
type report struct {
	// Term and Revision are the sender's. An earlier term's watermarks still hold, but
	// nothing else that it says.
	Term       string
	Revision   int
	Slots      []int
	Partitions []partitionReport
	// Stages has the lowest progress of the sender's shards of each stage that feeds another.
	Stages []stageReport
	// Silent is for how long the sender has seen every partition idle. A worker that hangs
	// stops saying so, and thus releases no row anywhere.
	Silent time.Duration `json:",omitempty"`
	// Stuck has all workers stop reading. Otherwise the sender's part of the shuffle would grow
	// without bound, and their inserts would push its block's token out of the target's memory.
	Stuck bool `json:",omitempty"`
	// Ended is 1 once the sender's partitions have ended. It rises by one for each stage
	// that then has had all its rows, and once more for an empty outbox.
	Ended int `json:",omitempty"`
}

type partitionReport struct {
	Source    int
	ID        int32
	Watermark int64
	// Next is the offset of the next record, and Spoken rises with each round that gave rows.
	Next, Spoken             int64
	LoadedAt                 int64 `json:",omitempty"`
	Idle, Live, Paused, Owed bool  `json:",omitempty"`
}

type stageReport struct {
	Watermark, Release int64
	// Through is set where a later deduplication takes rows in the order of their records.
	Through frontier `json:",omitempty"`
}

// frontier has, by origin, the offset before which every record's rows have arrived.
type frontier map[int64]int64

func (f frontier) has(o order) bool { return o.offset < f[o.origin&(1<<eventShift-1)] }

// lowest is nil, which has nothing, unless both have something.
func (f frontier) lowest(other frontier) frontier {
	both := maps.Clone(f)
	maps.DeleteFunc(both, func(origin, _ int64) bool { return other[origin] == 0 })
	for origin, offset := range both {
		both[origin] = min(offset, other[origin])
	}
	return both
}

func (r *report) equal(other *report) bool { return reflect.DeepEqual(r, other) }

// owes reports whether a table's partition has yet to catch up.
func (p *Partition) owes() bool {
	return p.summary.RereadTo > 0 || p.source.isCurrentTable() && !p.caughtUp
}

func (d *Dataflow) report() *report {
	w := d.worker
	r := &report{Term: w.term, Revision: w.Revision, Silent: d.silentFor(), Stuck: d.Stuck, Ended: d.ended()}
	for _, s := range w.slots {
		r.Slots = append(r.Slots, s.number)
	}
	for i, s := range d.sources {
		for _, p := range s.partitions {
			next := p.summary.Next
			if p.finished && s.plan.File != nil {
				next++ // a last line need not end
			}
			r.Partitions = append(r.Partitions, partitionReport{
				Source: i, ID: p.id, Watermark: p.summary.Watermark, Next: next, Spoken: p.spoken, LoadedAt: p.summary.LoadedAt,
				Idle: p.idle, Live: p.isLive(d.now), Paused: p.paused, Owed: p.owes(),
			})
		}
	}
	for _, st := range d.stages[:max(0, len(d.stages)-1)] {
		r.Stages = append(r.Stages, st.reported)
	}
	return r
}

// silentFor moves in steps that grow with it, so that a long silence costs few commits.
func (d *Dataflow) silentFor() time.Duration {
	if d.silence.since == 0 {
		return 0
	}
	elapsed := time.Duration(max(1, d.now-d.silence.since))
	if sent := d.worker.sent; sent != nil && 0 < sent.Silent && sent.Silent <= elapsed && elapsed < sent.Silent+sent.Silent/50 {
		return sent.Silent
	}
	return elapsed
}

// lastEnd is the Ended of a worker that has nothing left to do.
func (d *Dataflow) lastEnd() int { return len(d.stages) + 2 }

func (d *Dataflow) ended() int {
	if d.Busy || !d.worker.Draining && slices.ContainsFunc(d.sources, (*source).hasMore) {
		return 0
	}
	ended := min(d.allEnded()+1, d.lastEnd())
	if ended == d.lastEnd() && d.state.Outbox().PendingBlocks > 0 {
		ended--
	}
	return ended
}

// allEnded is the lowest Ended that any of the worker's slots has heard.
func (d *Dataflow) allEnded() int {
	lowest := d.lastEnd()
	for _, s := range d.worker.slots {
		lowest = min(lowest, s.ended(d.worker))
	}
	return lowest
}

func (s *ownSlot) ended(w *worker) int {
	lowest := 1 << 30
	for _, r := range s.heard {
		if r == nil || r.Term != w.term {
			return 0
		}
		lowest = min(lowest, r.Ended)
	}
	return lowest
}

// OthersWait reports whether some worker may be held up for want of this one's report.
// A partition that is paused counts only once this worker has nothing to read.
func (d *Dataflow) OthersWait(resting bool) bool {
	w := d.worker
	if w == nil {
		return false
	} else if w.sent == nil {
		return true
	}
	now, paused := d.report(), false
	for p := range d.timedPartitions {
		paused = paused || p.paused
	}
	return now.Ended != w.sent.Ended || now.Stuck != w.sent.Stuck || !slices.EqualFunc(now.Partitions, w.sent.Partitions, func(a, b partitionReport) bool {
		return a.Owed == b.Owed && a.Paused == b.Paused && (!paused || !resting || a.Watermark == b.Watermark && a.Idle == b.Idle && a.Live == b.Live)
	})
}

func (s *ownSlot) hear(w *worker, encoded []byte) error {
	r := new(report)
	if err := json.Unmarshal(encoded, r); err != nil {
		return errShuffle
	} else if r.Revision > w.Revision {
		return ErrRevised
	} else if r.Revision < w.Revision {
		return nil
	}
	if len(r.Stages) != max(0, len(w.outlets)-1) {
		return errShuffle
	}
	for _, from := range r.Slots {
		if from < 0 || from >= len(s.heard) {
			return errShuffle
		}
		s.heard[from] = r
	}
	for _, p := range r.Partitions {
		if p.LoadedAt > s.summary.LoadedAt[p.Source] {
			s.summary.LoadedAt[p.Source] = p.LoadedAt
		}
	}
	return nil
}

// partitions visits what a slot has last heard of each partition, and reports whether it has
// heard from every slot.
func (s *ownSlot) partitions(plan *planner.Plan, visit func(r *report, p *partitionReport, slot int)) (whole bool) {
	for from, r := range s.heard {
		if r == nil || slices.Index(s.heard, r) < from {
			continue
		}
		for i := range r.Partitions {
			p := &r.Partitions[i]
			if p.Source < 0 || p.Source >= len(plan.Sources) || p.ID < 0 {
				continue
			}
			// A later report may speak for some of this one's slots.
			if slot := SlotOfPartition(plan, p.Source, p.ID); s.heard[slot] == r {
				visit(r, p, slot)
			}
		}
	}
	return !slices.Contains(s.heard, nil)
}

// ObserveOthers fills in the other workers' partitions, after a round of the shuffle.
func (d *Dataflow) ObserveOthers() {
	w, first := d.worker, d.worker.slots[0]
	w.assembled = !slices.ContainsFunc(first.heard, func(r *report) bool { return r == nil || r.Term != w.term })
	w.halted = slices.ContainsFunc(first.heard, func(r *report) bool { return r != nil && r.Term == w.term && r.Stuck })
	woke, active := false, false
	first.partitions(d.plan, func(r *report, heard *partitionReport, slot int) {
		if w.byNumber[slot] != nil || r.Term != w.term {
			return
		}
		s := d.sources[heard.Source]
		p := s.byID[heard.ID]
		if p == nil {
			p = &Partition{source: s, id: heard.ID}
			s.others, s.byID[p.id] = append(s.others, p), p
		}
		if p.spoken != heard.Spoken {
			p.spoken, p.spoke, woke = heard.Spoken, true, true
		}
		p.summary.Watermark, p.idle, p.paused, p.owed = heard.Watermark, heard.Idle, heard.Paused, heard.Owed
		if p.liveSince = 0; heard.Live {
			p.liveSince = d.now - int64(liveGrace)
		}
		active = active || s.hasEventTime() && !p.idle
	})
	if woke && d.silence.since != 0 {
		d.RestartIdleTimers()
	} else if active || w.halted {
		// Another worker may only have restarted its timers. Doing the same would restart those again.
		d.silence = silence{}
	}
}

// view is how far time has come for one slot.
type view struct {
	sources, stages []progress
	// read is the sources' frontier, and through has each stage's.
	read    frontier
	through []frontier
}

func (d *Dataflow) viewOf(s *ownSlot) *view {
	w := d.worker
	v := &view{read: frontier{}, through: make([]frontier, len(d.stages))}
	watermarks, highest := slices.Repeat([]int64{afterAll}, len(d.sources)), beforeAll
	whole := s.partitions(d.plan, func(_ *report, p *partitionReport, _ int) {
		watermarks[p.Source], v.read[originOf(p.Source, p.ID, 0)] = min(watermarks[p.Source], p.Watermark), p.Next
		if d.sources[p.Source].hasEventTime() {
			highest = max(highest, p.Watermark)
		}
	})
	v.sources = slices.Repeat([]progress{{beforeAll, beforeAll}}, len(d.sources))
	v.stages = slices.Repeat([]progress{{beforeAll, beforeAll}}, len(d.stages))
	if !whole {
		return v
	}

	silent := time.Duration(afterAll)
	for from, r := range s.heard {
		if silent = min(silent, r.Silent); r.Term != w.term {
			silent = 0
		}
		if slices.Index(s.heard, r) < from {
			continue
		}
		for i, stage := range r.Stages {
			if r.Term != w.term {
				stage.Release = stage.Watermark
			}
			if from == 0 {
				v.stages[i], v.through[i] = progress{stage.Watermark, stage.Release}, stage.Through
			} else {
				v.stages[i] = progress{min(v.stages[i].watermark, stage.Watermark), min(v.stages[i].release, stage.Release)}
				v.through[i] = v.through[i].lowest(stage.Through)
			}
		}
	}
	for i, watermark := range watermarks {
		if watermark == afterAll {
			watermark = beforeAll // it has no partition
		}
		switch v.sources[i] = (progress{watermark, watermark}); {
		case s.ended(w) > 0 && !w.Draining:
			v.sources[i].release = afterAll
		case silent > 0:
			v.sources[i].release = shift(max(watermark, highest), silent)
		}
	}
	return v
}

// advanceSlots is advance for a worker, each of whose shards goes by its own slot's view.
func (d *Dataflow) advanceSlots() error {
	views := make([]*view, len(d.worker.slots))
	for i, s := range d.worker.slots {
		views[i] = d.viewOf(s)
	}
	for index, st := range d.stages {
		outputs := make([]progress, len(st.shards))
		err := ForEach(d.config.Workers, len(st.shards), func(_, i int) error {
			s, v, inputs := st.shards[i], views[i], make([]progress, len(st.plan.Inputs))
			for side, input := range st.plan.Inputs {
				from, through := v.sources, v.read
				if input.Flow.FromStage {
					from, through = v.stages, v.through[input.Flow.From]
				}
				// Until the slot has heard from all again, the shard is ahead of its view.
				watermark := max(from[input.Flow.From].watermark, s.summary.Watermarks[side])
				if inputs[side] = (progress{watermark, max(watermark, from[input.Flow.From].release)}); side == leftSide {
					s.through = through
				}
			}
			outputs[i] = outputOf(st.plan, inputs)
			return s.advance(inputs)
		})
		if err != nil {
			return err
		}
		st.reported = stageReport{Watermark: afterAll, Release: afterAll}
		ordered := d.feedsOrderedRows(index)
		for i, output := range outputs {
			st.reported.Watermark, st.reported.Release = min(st.reported.Watermark, output.watermark), min(st.reported.Release, output.release)
			if through := st.shards[i].through; ordered && i == 0 {
				st.reported.Through = through
			} else if ordered {
				st.reported.Through = st.reported.Through.lowest(through)
			}
		}
	}
	return nil
}

// feedsOrderedRows reports whether a stage's rows reach a deduplication that needs a frontier.
func (d *Dataflow) feedsOrderedRows(stage int) bool {
	for r := d.readersOf(stage, true)[0]; r.stage != toResult && r.input == leftSide; r = d.readersOf(r.stage, true)[0] {
		if dedup, ok := d.stages[r.stage].shards[0].operator.(*deduplicator); ok && !dedup.byTime {
			return true
		}
	}
	return false
}
