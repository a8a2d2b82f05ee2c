package exec

import (
	"time"

	"braid/planner"
)

// News is what a source has just said of a partition.
type News struct {
	// Records is how many records came with the news, and Lag how many follow.
	Records int
	Lag     int64
	// Drained is the broker's confirmation that nothing follows.
	Drained bool
	// Finished says that this run will read nothing more from the partition.
	Finished bool
	// CaughtUp says that the end found at the start has been reached.
	CaughtUp bool
}

// activity is what a run knows of a partition's comings and goings. None of it is
// stored, which is how a restart starts every idle timer anew.
type activity struct {
	// gaveRow is set by a row with an event time, until the next Observe.
	gaveRow bool
	// quietSince is when the idle timer started.
	quietSince int64
	idle       bool
	// wasActive is whether the partition was active at the last Advance.
	wasActive          bool
	finished, caughtUp bool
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
	// watermark is that of the partition that was active last.
	watermark int64
}

// backlogRecords is the lag that tells a backlog from the ripple of a live feed.
const backlogRecords = 10_000

// Observe takes in news of a partition, after the records that came with it.
func (d *Dataflow) Observe(p *Partition, news News) {
	p.lag, p.finished, p.caughtUp = news.Lag, news.Finished, p.caughtUp || news.CaughtUp || news.Finished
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
		p.gaveRow, p.quietSince, p.idle, p.wasActive = false, d.now, false, true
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

// MayRead reports whether a source's records may be taken yet. At every start,
// the tables with no WATERMARK catch up before anything else is read.
func (d *Dataflow) MayRead(source int) bool {
	return d.sources[source].isCurrentTable() || d.tablesCaughtUp()
}

func (d *Dataflow) tablesCaughtUp() bool {
	for _, s := range d.sources {
		if s.isCurrentTable() && !s.all(func(p *Partition) bool { return p.caughtUp }) {
			return false
		}
	}
	return true
}

// Finished reports whether this run has read all that it will.
func (d *Dataflow) Finished() bool {
	for _, s := range d.sources {
		if !s.all(func(p *Partition) bool { return p.finished }) {
			return false
		}
	}
	return true
}

// all is false for a source whose partitions are not yet known.
func (s *source) all(holds func(*Partition) bool) bool {
	for _, p := range s.partitions {
		if !holds(p) {
			return false
		}
	}
	return len(s.partitions) > 0
}

// sourceProgress moves the partitions' watermarks as time alone does, and gives
// each source's progress.
func (d *Dataflow) sourceProgress() []progress {
	if d.tablesCaughtUp() {
		d.carryIdlePartitions()
	}
	finished := d.Finished()
	all := make([]progress, len(d.sources))
	for i, s := range d.sources {
		if s.plan.Time.Kind == planner.ProcessingTime && d.tablesCaughtUp() {
			for _, p := range s.partitions {
				p.summary.Watermark = max(p.summary.Watermark, d.now)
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
// one or, if none is active, notes the start of silence.
func (d *Dataflow) carryIdlePartitions() {
	lowestActive, lastActive, anyIdle := afterAll, beforeAll, false
	for _, s := range d.sources {
		if !s.hasEventTime() {
			continue
		}
		if len(s.partitions) == 0 {
			lowestActive = beforeAll
		}
		for _, p := range s.partitions {
			if !p.idle {
				lowestActive = min(lowestActive, p.summary.Watermark)
			} else if anyIdle = true; p.wasActive {
				lastActive = max(lastActive, p.summary.Watermark)
			}
			p.wasActive = !p.idle
		}
	}
	if lowestActive == afterAll {
		if anyIdle && d.silence.since == 0 {
			d.silence = silence{since: d.now, watermark: lastActive}
		}
		return
	}
	for _, s := range d.sources {
		for _, p := range s.partitions {
			if p.idle && s.hasEventTime() {
				p.summary.Watermark = max(p.summary.Watermark, lowestActive)
			}
		}
	}
}
