package exec

import (
	"slices"
	"time"

	"braid/exec/cdc"
	"braid/exec/shuffle"
	"braid/exec/timing"
	"braid/internal/lists"
	"braid/planner/plan"
	"braid/storage"
)

func (w *worker) report() *shuffle.Report {
	d := w.dataflow
	r := &shuffle.Report{
		Generation: w.generation, Revision: w.Revision, Silences: w.silences(),
		Stuck: d.Stuck, Ended: w.ended(), Truncations: w.reportTruncations(),
		Seen: w.seenChanges(), AwaitsChanges: d.awaitsChanges(), Releasing: d.Releasing(),
	}
	for _, s := range w.slots {
		r.Slots = append(r.Slots, s.number)
	}
	for _, s := range d.sources {
		for _, p := range s.partitions {
			r.Partitions = append(r.Partitions, p.report())
		}
	}
	r.Progress = map[plan.ID]shuffle.StageReport{}
	for _, st := range d.stages {
		if slices.ContainsFunc(st.readers, func(r reader) bool { return r.stage != toOutput }) {
			r.Progress[st.plan.ID] = st.reported
		}
	}
	return r
}

// silences move in steps that grow with them, so that a long one costs few commits.
func (w *worker) silences() (byTracker map[plan.ID]time.Duration) {
	for _, g := range w.dataflow.groups {
		elapsed := g.SilentFor()
		// Only a stage waits for the clock.
		if elapsed == 0 || !g.Waits() {
			continue
		}
		if last := w.sender.Sent(); last != nil {
			if sent := last.Silences[g.ID()]; sent <= elapsed && elapsed < sent+sent/50 {
				elapsed = sent
			}
		}
		if byTracker == nil {
			byTracker = map[plan.ID]time.Duration{}
		}
		byTracker[g.ID()] = elapsed
	}
	return byTracker
}

// lastEnd is the Ended of a worker that has nothing left to do.
func (w *worker) lastEnd() int { return len(w.dataflow.stages) + 2 + w.spareHops() }

func (w *worker) ended() int {
	d := w.dataflow
	if d.Busy || d.Releasing() || !w.Draining && (slices.ContainsFunc(d.sources, (*source).hasMore) || slices.ContainsFunc(d.stages, (*stage).hasUnfilled)) {
		return 0
	}
	if d.awaitsChanges() && !w.Draining {
		return 1 // the rows that a lookup holds have yet to pass the later stages
	}
	ended := min(w.allEnded()+1, w.lastEnd())
	if ended == w.lastEnd() && slices.ContainsFunc(d.config.Cluster.Slots, func(slot *storage.Pipeline) bool { return slot.Outbox().PendingBlocks > 0 }) {
		ended--
	}
	return ended
}

// allEnded is the lowest Ended that any of the worker's slots has heard.
func (w *worker) allEnded() int {
	lowest := w.lastEnd()
	for _, s := range w.slots {
		lowest = min(lowest, s.Ended())
	}
	return lowest
}

// advance has each shard go by its own slot's view.
func (w *worker) advance() error {
	d := w.dataflow
	trackers := lists.Map(d.groups, func(g *timeGroup) *timing.Tracker { return g.Tracker })
	views := lists.Map(w.slots, func(s *ownSlot) *shuffle.View { return s.View(d.plan, trackers) })
	for _, st := range d.stages {
		for i, s := range st.shards {
			s.env.Through = views[i].Through(st.plan.Inputs[0].Flows)
		}
		if err := st.advance(d.Pool, func(shard int, f *plan.Flow) timing.Progress { return views[shard].Progress(f) }); err != nil {
			return err
		}
		st.reported = shuffle.StageReport{Watermark: st.output.Watermark, EmitFrontier: st.output.EmitFrontier}
		if st.keepsThrough {
			st.reported.Through = st.shards[0].env.Through
			for _, s := range st.shards[1:] {
				st.reported.Through = st.reported.Through.Lowest(s.env.Through)
			}
		}
	}
	return nil
}

// awaitsSweep reports whether a source is a table with rows that a TRUNCATE has removed, on
// any of a cluster's workers.
func (w *worker) awaitsSweep(s *source) bool {
	if w == nil || !s.plan.Format.ApplyTruncates {
		return false
	}
	_, due := w.slots[0].Unswept(s.plan.ID)
	return due
}

// spareHops is how much longer a cluster's workers wait for each other at the end.
func (w *worker) spareHops() int {
	if slices.ContainsFunc(w.dataflow.sources, func(s *source) bool { return s.plan.Origin.Partitioned && s.changes.HasLargeValues }) {
		return handoverHops
	}
	return 0
}

// handoverHops is how many times a row's values may pass through the shuffle.
const handoverHops = 2

// reportTruncations lists each source's, as swept where all the worker's partitions are.
func (w *worker) reportTruncations() (bySource map[plan.ID]cdc.Truncations) {
	for _, s := range w.dataflow.sources {
		all := s.changes.ReportTruncations()
		if len(all) == 0 {
			continue
		} else if bySource == nil {
			bySource = map[plan.ID]cdc.Truncations{}
		}
		bySource[s.plan.ID] = all
	}
	return bySource
}
