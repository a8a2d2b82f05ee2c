package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"braid/connectors"
	"braid/exec"
)

// An epoch ends in these steps. The first two are the loop's, and the others run
// beside the next epoch.
//
//  1. Reading stops at one set of positions, the stages drain in order, and the
//     result is sealed into blocks, each with a random token, written ahead.
//  2. One Pebble batch holds the positions, watermarks, counts and state changes,
//     and makes those blocks and the epoch's dead letters live.
//  3. The deliverer syncs Pebble's log.
//  4. It sends the oldest block with its token, again and again until it is
//     acknowledged.
//  5. It removes the block with a synced write, and goes back to 4.
//  6. The positions are mirrored to the Kafka group.
//
// A crash before 3 leaves the epoch whole or, more likely, not there at all. No row
// of it has been sent, so the restart reads it again and may seal other blocks. From
// 3 on, nothing is computed again. A crash between 4 and 5 leaves one block in
// doubt, which the restart sends first and ClickHouse knows by its token. A crash
// before 6 leaves the group behind the state, which is harmless: the group is never
// read for positions while there is state.
//
// TestCrashAtEveryStep loses unsynced writes in each of these gaps, and
// TestExactlyOnceThroughKills kills the real binary at random.

const (
	// The watermarks move after this many records, and otherwise at this interval.
	advanceRecords  = 16_384
	advanceInterval = 100 * time.Millisecond
	// restInterval is the longest sleep, since time alone can release rows.
	restInterval = time.Second
	// longestLinger is how long records may gather between the rounds of a live feed.
	longestLinger = 100 * time.Millisecond
	// longestStretch is how long an epoch may last while it waits for the target.
	longestStretch = time.Second
	// A round of littleBytes is large enough as it is.
	littleBytes = 3 << 20

	// Reading stops while the outbox holds this much, and Kafka keeps the backlog.
	maxOutboxBytes  = 32 << 20
	maxOutboxBlocks = 16
	// noticeableStall is a stop in reading after which idle timers start anew.
	noticeableStall = time.Second
)

// loop reads and commits epochs until the input ends or stop does. It reports
// whether the input ended. A failure of abort ends it without a commit.
func (p *pipeline) loop(stop, abort context.Context) (finished bool, err error) {
	defer exec.Contain(&err)
	var records, bytes int
	unseen := false // by an advance: a cluster's shuffle brings bytes, but no records
	epochStart, lastAdvance := time.Now(), time.Now()
	timer := time.NewTimer(restInterval)
	defer timer.Stop()
	if err := p.awaitRoom(stop, abort); err != nil {
		return false, err
	}
	for abort.Err() == nil {
		p.setTime()
		held := !p.mayReadAll()
		if p.retrial != nil && !held && stop.Err() == nil {
			if err := p.retrySome(); err != nil {
				return false, err
			}
			if err := p.awaitRoom(stop, abort); err != nil {
				return false, err
			}
			continue
		}
		newRecords, newBytes, err := p.read()
		if err != nil {
			return false, err
		}
		if p.stalled.Swap(false) || held && p.mayReadAll() {
			p.setTime()
			p.dataflow.RestartIdleTimers()
		}
		records, bytes, unseen = records+newRecords, bytes+newBytes, unseen || newBytes > 0

		finished = p.dataflow.Finished() && p.retrial == nil || p.result.wanted == 0
		last := finished || stop.Err() != nil
		full := bytes >= p.config.memory.epochBytes() || p.dataflow.NeedsCommit() || p.hasBatchOfChanges()
		due := last || full || time.Since(epochStart) >= p.epochLength()
		if due || p.result.filled || records >= advanceRecords || time.Since(lastAdvance) >= advanceInterval {
			if err := p.advance(); err != nil {
				return false, err
			}
			records, unseen, lastAdvance = 0, false, time.Now()
			if err := p.checkInput(finished); err != nil {
				return false, err
			}
		}
		if due || p.result.filled {
			bytes, epochStart = 0, time.Now()
			if err := p.commit(); err != nil {
				return false, err
			} else if last {
				p.countSlots(true)
				return finished, nil
			}
			if err := p.awaitRoom(stop, abort); err != nil {
				return false, err
			}
		}

		rest, wake := min(restInterval, p.epochLength()-time.Since(epochStart)), p.wake
		switch {
		case newRecords > 0 && newBytes < littleBytes && p.isLive():
			// No row goes out before the epoch ends, and fewer, larger rounds cost less.
			rest, wake = min(rest, p.plan.Options.FlushInterval/10, longestLinger), nil
		case len(p.round) > 0 || newBytes > 0 || p.retrial != nil && p.mayReadAll():
			continue
		case records > 0 || unseen:
			rest = min(rest, advanceInterval)
		}
		timer.Reset(rest)
		select {
		case <-wake:
		case <-p.delivered:
		case <-timer.C:
		case <-stop.Done():
		case <-abort.Done():
		}
	}
	return false, context.Cause(abort)
}

// epochLength lets rows gather while the target is busy. With inserts that take longer than
// flush_interval, blocks would otherwise queue up, and every row would wait for them all.
func (p *pipeline) epochLength() time.Duration {
	length := p.plan.Options.FlushInterval
	if p.state.Outbox().PendingBlocks > 0 {
		length = max(length, longestStretch)
	}
	if p.shift != nil {
		return p.patienceOfOthers(length)
	}
	return length
}

// isLive reports whether the last round took all that its topics had.
func (p *pipeline) isLive() bool {
	return !slices.ContainsFunc(p.round, func(w work) bool { return w.chunk.Lag > 0 || w.reader.plan.Kafka == nil })
}

func (p *pipeline) mayReadAll() bool {
	for i := range p.readers {
		if !p.dataflow.MayRead(i) {
			return false
		}
	}
	return true
}

func (p *pipeline) advance() (err error) {
	if p.scratch && p.dataflow.Finished() {
		err = p.dataflow.Finish()
	} else {
		err = p.dataflow.Advance()
	}
	if err == nil {
		stats := p.dataflow.Stats()
		if rows := evictedRows(stats); rows != evictedRows(p.monitor.counts()) {
			p.monitor.remind("evicted", "%s", evictionWarning(rows))
		}
		p.monitor.update(stats)
		p.countSlots(false)
	}
	return err
}

// commit follows an advance, and hands the epoch to the deliverer.
func (p *pipeline) commit() error {
	if err := p.settleChanges(); err != nil {
		return err
	}
	for _, r := range p.results() {
		if err := r.endEpoch(); err != nil {
			return err
		}
	}
	if err := p.limitLetters(); err != nil {
		return err
	}
	before := p.state.Epoch()
	p.dataflow.Busy = p.retrial != nil
	if err := p.dataflow.Commit(p.encodePosition); err != nil {
		return err
	}
	p.monitor.committed()
	if epoch := p.state.Epoch(); epoch != before {
		checkpoint := p.checkpoint()
		if skipped := p.unsent.Swap(nil); skipped != nil {
			checkpoint.oldest = cmp.Or(skipped.oldest, checkpoint.oldest)
		}
		p.unsent.Store(checkpoint)
		p.oldest = 0
		p.committed.raise()
	}
	return nil
}

// checkpoint is where an epoch left each source.
type checkpoint struct {
	epoch     uint64
	oldest    int64
	positions []map[int32]connectors.Position
}

func (p *pipeline) checkpoint() *checkpoint {
	c := &checkpoint{epoch: p.state.Epoch(), oldest: p.oldest}
	if p.shift != nil {
		c.epoch = clusterEpoch
	}
	for _, r := range p.readers {
		c.positions = append(c.positions, maps.Clone(r.positions))
	}
	return c
}

// noticeableJump is the least jump of the clock that is worth a warning.
const noticeableJump = 5 * time.Second

func (p *pipeline) setTime() {
	if jump := p.dataflow.SetTime(p.config.Now()); jump.Abs() >= noticeableJump {
		direction := "forwards"
		if jump < 0 {
			direction = "back"
		}
		p.monitor.notify(true, "the machine's clock has jumped %s by %s", direction, jump.Abs().Round(time.Second))
		// A machine that wakes from sleep looks the same, and has a backlog.
		p.dataflow.RestartIdleTimers()
	}
}

// awaitRoom holds up reading while the target is behind, or the disk is nearly full.
func (p *pipeline) awaitRoom(stop, abort context.Context) error {
	start, tooLong := time.Now(), time.After(stuckAfter)
	for stop.Err() == nil && abort.Err() == nil {
		if outbox := p.state.Outbox(); outbox.PendingBytes < maxOutboxBytes && outbox.PendingBlocks < maxOutboxBlocks {
			break
		}
		select {
		case <-p.delivered:
			if err := p.commitDeliveries(); err != nil {
				return err
			}
		case <-tooLong:
			if err := p.sayStuck(); err != nil {
				return err
			}
		case <-stop.Done():
		case <-abort.Done():
		}
	}
	err := p.awaitDisk(stop, abort)
	if time.Since(start) >= noticeableStall {
		p.setTime()
		p.dataflow.RestartIdleTimers()
	}
	return err
}
