package exec

import (
	"slices"
	"time"

	"braid/planner"
)

// News is what a source has just said of a partition.
type News struct {
	// Records is how many records came with the news, and Lag how many follow.
	Records int
	Lag     int64
	// Next is the offset of the record that follows them.
	Next int64
	// Drained is the broker's confirmation that nothing follows.
	Drained bool
	// Finished says that this run will read nothing more from the partition.
	Finished bool
	// CaughtUp says that the end found at the start has been reached.
	CaughtUp bool
	// Load is, for a file that is refreshed, when this reading of it began, in Unix
	// milliseconds.
	Load int64
}

// activity is what a run knows of a partition's comings and goings. None of it is
// stored, which is how a restart starts every idle timer anew.
type activity struct {
	// gaveRow is set by a row with an event time, until the next Observe.
	gaveRow bool
	// quietSince is when the idle timer started.
	quietSince int64
	idle       bool
	// spoke is set by a row with an event time, until the next silence.
	spoke bool
	// spoken counts the rounds that have set it.
	spoken             int64
	finished, caughtUp bool
	// owed is set for another worker's partition of a table that has yet to catch up.
	owed bool
	// liveSince is when the partition last came to the end of a backlog, or zero
	// while it is in one.
	liveSince int64
	lag       int64
	paused    bool
}

// silence is a time when every partition is idle.
type silence struct {
	// since is zero outside silence.
	since int64
	// watermark is the highest of any partition, from which waits are measured.
	watermark int64
}

// backlogRecords is the lag that tells a backlog from the ripple of a live feed.
const backlogRecords = 10_000

// Observe takes in news of a partition, after the records that came with it.
func (d *Dataflow) Observe(p *Partition, news News) {
	p.lag, p.finished, p.caughtUp = news.Lag, news.Finished, news.CaughtUp || news.Finished
	if p.summary.Next = news.Next; news.Next >= p.summary.RereadTo || news.Finished || news.Drained {
		p.summary.RereadTo = 0
	}
	if news.Load > 0 {
		p.observeLoad(news)
	}
	atEnd := news.Drained || news.Records > 0 && news.Lag == 0
	if atEnd && p.liveSince == 0 {
		p.liveSince = d.now
	} else if !atEnd && (news.Records == 0 || news.Lag > backlogRecords) {
		p.liveSince = 0
	}
	if !p.source.hasEventTime() {
		return
	}

	if p.gaveRow {
		p.gaveRow, p.quietSince, p.idle, p.spoke = false, d.now, false, true
		p.spoken++
	}
	timeout := p.source.plan.Time.IdleTimeout
	switch {
	case news.Finished:
		p.idle = true
	case !atEnd:
		p.idle = false
	case news.Drained && !p.paused && timeout > 0 && d.now-p.quietSince >= int64(timeout):
		p.idle = true
	}
	if !p.idle && d.silence.since != 0 {
		d.RestartIdleTimers()
	}
}

// observeLoad follows the readings of a file that is refreshed. One in which every row
// is rejected replaces nothing.
func (p *Partition) observeLoad(news News) {
	s := &p.summary
	if taken := s.Read - s.Rejected - s.Skipped; s.Load.At != news.Load {
		s.Load = load{At: news.Load, Taken: taken, Rejected: s.Rejected}
	} else if news.CaughtUp && (taken > s.Load.Taken || s.Rejected == s.Load.Rejected) {
		s.LoadedAt = nanosOf(news.Load)
	}
	p.finished = news.CaughtUp // a refresh does not keep a run going
}

// load is when a reading of a file began, and its partition's counts at that time.
type load struct{ At, Taken, Rejected int64 }

// RestartIdleTimers makes every partition that is not finished active again, as
// after a time in which the pipeline was not reading. Otherwise a backlog that
// reaches one partition first would carry the others along and make them late.
func (d *Dataflow) RestartIdleTimers() {
	d.silence = silence{}
	for _, s := range d.sources {
		for _, p := range s.partitions {
			p.quietSince, p.idle = d.now, p.finished
			if p.liveSince != 0 {
				p.liveSince = d.now
			}
		}
	}
}

func (s *source) hasEventTime() bool {
	return s.plan.Time.Kind == planner.ColumnTime || s.plan.Time.Kind == planner.RecordTime
}

func (s *source) isCurrentTable() bool {
	return s.plan.Table != nil && s.plan.Time.Kind == planner.Untimed
}

// MayRead reports whether a source's records may be taken yet. At every start, the tables
// with no WATERMARK catch up before anything else is read, as does any that is read again.
func (d *Dataflow) MayRead(source int) bool {
	s := d.sources[source]
	if d.worker.waits() {
		return false
	}
	return s.isCurrentTable() || s.isRereading() || d.tablesCaughtUp()
}

// IsCurrentTable reports whether a source is a table with no WATERMARK.
func (d *Dataflow) IsCurrentTable(source int) bool { return d.sources[source].isCurrentTable() }

func (d *Dataflow) tablesCaughtUp() bool {
	if d.worker.waits() {
		return false
	}
	for _, s := range d.sources {
		if s.isCurrentTable() && s.isUnknown() || slices.ContainsFunc(s.partitions, (*Partition).owes) ||
			slices.ContainsFunc(s.others, func(p *Partition) bool { return p.owed }) {
			return false
		}
	}
	return true
}

// Finished reports whether this run has read all that it will. In a cluster, every worker
// has then also delivered all its rows.
func (d *Dataflow) Finished() bool {
	if d.worker != nil {
		return d.allEnded() == d.lastEnd()
	}
	return !slices.ContainsFunc(d.sources, func(s *source) bool { return s.isUnknown() || s.hasMore() })
}

// isUnknown is true until some partition of the source has been heard of.
func (s *source) isUnknown() bool { return len(s.partitions)+len(s.others) == 0 }

func (s *source) hasMore() bool {
	return slices.ContainsFunc(s.partitions, func(p *Partition) bool { return !p.finished })
}

// sourceProgress moves the partitions' watermarks as time alone does, and gives
// each source's progress.
func (d *Dataflow) sourceProgress() []progress {
	if d.tablesCaughtUp() && slices.ContainsFunc(d.sources, (*source).hasEventTime) {
		d.carryIdlePartitions()
	}
	finished := d.Finished()
	all := make([]progress, len(d.sources))
	for i, s := range d.sources {
		if s.plan.Time.Kind == planner.ProcessingTime && d.tablesCaughtUp() {
			for _, p := range s.partitions {
				d.keepProcessingTimeFrom(p.summary.Watermark)
				p.summary.Watermark = d.processingTime()
			}
		}
		watermark, _ := s.watermark()
		all[i] = progress{watermark: watermark, release: watermark}
		if finished {
			all[i].release = afterAll
		} else if d.silence.since != 0 {
			all[i].release = shift(max(watermark, d.silence.watermark), time.Duration(max(0, d.now-d.silence.since)))
		}
	}
	return all
}

// carryIdlePartitions raises the idle partitions' watermarks to the lowest active
// one or, if none is active, starts a silence.
func (d *Dataflow) carryIdlePartitions() {
	lowestActive, lowestThatSpoke, highest := afterAll, afterAll, beforeAll
	for _, s := range d.sources {
		if s.hasEventTime() && s.isUnknown() {
			return
		}
	}
	for p := range d.timedPartitions {
		if !p.idle {
			lowestActive = min(lowestActive, p.summary.Watermark)
		}
		if p.spoke {
			lowestThatSpoke = min(lowestThatSpoke, p.summary.Watermark)
		}
		highest = max(highest, p.summary.Watermark)
	}
	carry := lowestActive
	if lowestActive == afterAll {
		if d.silence.since != 0 {
			return
		}
		// After a silence all timers start together, so which partition turns idle first
		// is chance. Those that gave nothing count as the first, or with a row now and
		// then no watermark of theirs would ever move.
		d.silence, carry = silence{since: d.now, watermark: highest}, lowestThatSpoke
	}
	for p := range d.timedPartitions {
		if p.idle && carry != afterAll {
			p.summary.Watermark = max(p.summary.Watermark, carry)
		}
		p.spoke = p.spoke && d.silence.since == 0
	}
}

// timedPartitions yields those of the sources that have event time.
func (d *Dataflow) timedPartitions(yield func(*Partition) bool) {
	for _, s := range d.sources {
		for p := range s.everywhere {
			if s.hasEventTime() && !yield(p) {
				return
			}
		}
	}
}
