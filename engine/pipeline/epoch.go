package pipeline

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"braid/connectors"
	"braid/engine/connect"
	"braid/exec"
	"braid/planner/plan"
)

// An epoch ends in these steps. The first two are the loop's. Each target has a deliverer that
// takes steps 3 to 5 for its own queue, beside the next epochs and the other deliverers.
//
//  1. Reading stops at one set of positions, the stages drain in order, and each target's
//     rows are sealed into blocks, each with a random token, written ahead.
//  2. One Pebble batch holds the positions, watermarks, counts and state changes, and makes
//     the blocks of all targets and the epoch's dead letters live.
//  3. The deliverer syncs Pebble's log.
//  4. It sends its oldest block with its token, again and again until it is acknowledged.
//  5. It removes the block with a synced write, and goes back to 4.
//  6. Once every target has the epoch, its positions are committed to the Kafka group.
//
// A crash before 3 leaves the epoch whole or, more likely, not there at all. No row of it has
// been sent, so the restart reads it again and may seal other blocks. From 3 on, nothing is
// computed again. A crash between 4 and 5 leaves at most one block in doubt for each target,
// which the restart sends first and the target knows by its token. A crash after one target has
// the epoch and before another has it leaves the other's blocks in their queue. A crash before
// 6 leaves the group behind the state, which is harmless: the group is never read for positions
// while there is state.
//
// TestCrashAtEveryStep and TestCrashBetweenTargets lose unsynced writes in each of these gaps,
// and TestSlow_ExactlyOnceThroughKills kills the real binary at random.

const (
	// The watermarks move after this many records, and otherwise at this interval.
	advanceRecords  = 16_384
	advanceInterval = 100 * time.Millisecond
	// restInterval is the longest sleep, since time alone can release rows.
	restInterval = time.Second
	// longestLinger is how long records may gather between the rounds of a live feed.
	longestLinger = 100 * time.Millisecond
	// longestStretch is how long an epoch may last while it waits for a target.
	longestStretch = time.Second
	// A round of littleBytes is large enough as it is.
	littleBytes = 3 << 20

	// NoticeableStall is a stop in reading after which idle timers start anew.
	NoticeableStall = time.Second
	// noticeableJump is the least jump of the clock that is worth a warning.
	noticeableJump = 5 * time.Second
)

// ClusterEpoch is the epoch that a cluster commits to consumer groups. It is above that of any
// state from one machine.
const ClusterEpoch = math.MaxInt64

// loop reads and commits epochs. One goroutine drives it.
type loop struct {
	*env
	// owner is what the protocol is given.
	owner    *Run
	share    *exec.Share
	dataflow *exec.Dataflow
	inputs   *inputs
	outbox   *outbox
	offsets  *offsetCommitter
	letters  *letterKeeper
	quality  *inputCheck
	disk     diskGuard
	// replay is set until a RETRY is through.
	replay *Replay
}

func newLoop(owner *Run, e *env) *loop {
	l := &loop{env: e, owner: owner, share: e.Config.Memory.State.Join(), outbox: newOutbox(e), disk: diskGuard{e}}
	l.inputs = newInputs(e, func() (int, bool, error) { return e.Protocol.Receive(owner) }, l.keepWhatWasRead)
	l.offsets = &offsetCommitter{env: e, inputs: l.inputs, progress: l.outbox.progress}
	l.letters = &letterKeeper{e, l.inputs, l.outbox}
	l.quality = &inputCheck{env: e, inputs: l.inputs}
	return l
}

func (l *loop) openDataflow() (err error) {
	l.dataflow, err = exec.Open(l.Plan, l.state, exec.Config{
		Workers:      l.Config.Workers,
		Memory:       l.share,
		History:      l.History,
		Results:      l.outbox.results(),
		Databases:    l.databases,
		OnDeadLetter: l.letters.add,
		LabelOf:      (&labels{env: l.env, bySource: map[int]map[int32]connectors.Position{}}).of,
		VersionFloor: func(output int) int64 { return max(l.Version, l.outbox.deliverers[output].highestVersion()) },
		Cluster:      l.Exchange,
		MoreToCome:   l.MoreToCome,
		Without:      l.Config.Without,
	}, l.Config.Now())
	l.inputs.dataflow = l.dataflow
	return err
}

// admit checks that a new state may start, before it has any position. So a start that is
// mended after a refusal still counts.
func (l *loop) admit(ctx context.Context) error {
	if l.Servers == nil || l.Scratch {
		return nil
	}
	err := l.Monitor.KeepTrying(ctx, l.offsets.name(), func() error {
		return l.Servers.AwaitGroups(ctx, l.Plan, connect.OwnedBy(l.StateID), l.Monitor.Tell)
	})
	if err != nil {
		return err
	}
	return l.outbox.checkRepeats(ctx)
}

func (l *loop) disconnect() {
	l.inputs.close()
	l.outbox.close()
}

// run goes on until the input ends or stop does, and reports whether the input ended. A
// failure of abort ends it without a commit.
func (l *loop) run(stop, abort context.Context) (finished bool, err error) {
	defer exec.Contain(&err)
	var records, bytes int
	unseen := false // by an advance: a cluster's shuffle brings bytes, but no records
	epochStart, lastAdvance := l.inputs.fetches.startEpoch(), time.Now()
	timer := time.NewTimer(restInterval)
	defer timer.Stop()
	if err := l.awaitRoom(stop, abort); err != nil {
		return false, err
	}
	for abort.Err() == nil {
		l.setTime()
		if l.replay != nil && l.inputs.mayReadAll() && stop.Err() == nil {
			if err := l.replaySome(); err != nil {
				return false, err
			}
			if err := l.awaitRoom(stop, abort); err != nil {
				return false, err
			}
			continue
		}
		newRecords, newBytes, err := l.round()
		if err != nil {
			return false, err
		}
		records, bytes, unseen = records+newRecords, bytes+newBytes, unseen || newBytes > 0

		finished = l.dataflow.Finished() && l.replay == nil || l.outbox.reachedLimit()
		last := finished || stop.Err() != nil
		full := bytes >= l.epochBytes() || l.dataflow.NeedsCommit() || l.hasBatchOfChanges() || l.dataflow.Filling()
		// In a backlog the next round is at hand, so the epoch may as well end with one whole block.
		full = l.outbox.endRound() && bytes >= littleBytes && !l.inputs.isLive() || full
		due := last || full || l.outbox.pauses.wanted() || time.Since(epochStart) >= l.epochLength()
		if due || l.outbox.hasFullBlock() || records >= advanceRecords || time.Since(lastAdvance) >= advanceInterval {
			if err := l.advance(); err != nil {
				return false, err
			}
			records, unseen, lastAdvance = 0, false, time.Now()
			if err := l.quality.check(finished); err != nil {
				return false, err
			}
		}
		if due || l.outbox.hasFullBlock() {
			bytes, epochStart = 0, l.inputs.fetches.startEpoch()
			if err := l.commit(); err != nil {
				return false, err
			} else if last {
				l.Monitor.Update(l.dataflow.Stats()) // now with what this commit has stored
				l.Monitor.Committed()
				l.Protocol.Publish(l.owner, true)
				return finished, nil
			}
			if err := l.awaitRoom(stop, abort); err != nil {
				return false, err
			}
		}

		rest, wake := min(restInterval, l.epochLength()-time.Since(epochStart)), l.inputs.wake
		switch {
		case l.dataflow.Filling():
			continue
		case newRecords > 0 && newBytes < littleBytes && l.inputs.isLive() && !l.inputs.fetches.coversAll:
			// No row goes out before the epoch ends, and fewer, larger rounds cost less.
			rest, wake = min(rest, l.Plan.Options.FlushInterval/10, longestLinger), nil
		case len(l.inputs.round) > 0 || newBytes > 0 || l.replay != nil && l.inputs.mayReadAll():
			continue
		case records > 0 || unseen:
			rest = min(rest, advanceInterval+l.inputs.fetches.gap) // the next fetch usually spares this wake-up
		}
		timer.Reset(rest)
		select {
		case <-wake:
		case <-l.outbox.moved:
		case <-timer.C:
		case <-stop.Done():
		case <-abort.Done():
		}
	}
	return false, context.Cause(abort)
}

// round reads once. A source that has been kept waiting was not silent meanwhile.
func (l *loop) round() (records, bytes int, err error) {
	held := !l.inputs.mayReadAll()
	records, bytes, err = l.inputs.read()
	l.inputs.noteRound(bytes)
	// A pipeline that keeps up with a live feed has time to spare, and one core uses less CPU than several.
	l.dataflow.Pool.Patience = 0
	if bytes < littleBytes && l.inputs.isLive() && !l.dataflow.Filling() {
		l.dataflow.Pool.Patience = l.inputs.fetches.lead
	}
	if err == nil {
		err = l.inputs.watchCompaction(longestRead)
	}
	if err == nil && (l.inputs.stalled.Swap(false) || held && l.inputs.mayReadAll()) {
		l.setTime()
		l.dataflow.RestartIdleTimers()
	}
	return records, bytes, err
}

// epochBytes is how much input ends an epoch. Where all rows are folded into groups, far less is
// stored than is read, and a longer epoch reads and writes each group less often.
func (l *loop) epochBytes() int {
	const foldingFactor = 4
	keepsRows := func(s plan.Stage) bool { return s.Operator.Folding() == "" }
	if len(l.Plan.Stages) == 0 || slices.ContainsFunc(l.Plan.Stages, keepsRows) {
		return l.Config.Memory.epochBytes()
	}
	return foldingFactor * l.Config.Memory.epochBytes()
}

// epochLength lets rows gather while a target is busy, which leaves fewer blocks to merge.
func (l *loop) epochLength() time.Duration {
	length := l.Plan.Options.FlushInterval
	if l.state.Outbox().PendingBlocks > 0 {
		length = max(length, longestStretch)
	}
	// A small reading's rows and its deletes then reach the targets together.
	if l.dataflow.IsMidReading() {
		length += longestStretch
	}
	return l.Protocol.EpochLength(l.owner, length)
}

func (l *loop) advance() (err error) {
	if l.Scratch && l.dataflow.Finished() {
		err = l.dataflow.Finish()
	} else {
		err = l.dataflow.Advance()
	}
	if err == nil {
		l.Monitor.Advanced(l.dataflow.Stats())
		l.Protocol.Publish(l.owner, false)
	}
	return err
}

// commit follows an advance, and hands the epoch to the deliverers.
func (l *loop) commit() error {
	if err := l.flushChanges(); err != nil {
		return err
	}
	if err := l.outbox.seal(); err != nil {
		return err
	}
	if err := l.letters.limit(); err != nil {
		return err
	}
	before := l.state.Epoch()
	l.dataflow.Busy = l.replay != nil
	if err := l.dataflow.Commit(l.inputs.encodePosition); err != nil {
		return err
	}
	l.Monitor.Committed()
	if l.state.Epoch() != before {
		l.outbox.handOver(l.checkpoint())
		l.inputs.oldest = 0
	}
	return nil
}

func (l *loop) endEpoch() error {
	if err := l.advance(); err != nil {
		return err
	}
	return l.commit()
}

// replaySome takes the replay a step on. What it rejects again is no part of the error rate.
func (l *loop) replaySome() error {
	done, err := l.replay.step(l.inputs, l.endEpoch)
	l.quality.restart()
	if done {
		l.replay = nil
	}
	return err
}

// keepWhatWasRead ends the epoch where a topic can be read no further. Its records up to
// there may be gone from Kafka, so no later run could read them again.
func (l *loop) keepWhatWasRead() error {
	if err := l.advance(); err != nil {
		return err
	}
	if err := l.quality.check(false); err != nil {
		return err
	}
	return l.commit()
}

// hasBatchOfChanges stands in for a full block in a changing result, which has no rows
// until its epoch ends.
func (l *loop) hasBatchOfChanges() bool {
	return l.dataflow.HasChanges() && l.dataflow.Buffered() >= l.Plan.Options.BatchRows
}

// flushChanges writes the net change of an epoch to the changing results.
func (l *loop) flushChanges() error {
	if !l.dataflow.HasChanges() {
		return nil
	}
	if err := l.dataflow.FlushMiniBatch(); err != nil {
		return err
	}
	l.Monitor.Update(l.dataflow.Stats())
	// Only now have the rows met the query's expressions and the targets.
	return l.quality.check(l.dataflow.Finished())
}

func (l *loop) checkpoint() checkpoint {
	c := checkpoint{epoch: l.state.Epoch(), oldest: l.inputs.oldest, positions: make([]map[int32]connectors.Position, len(l.inputs.readers))}
	for i, r := range l.inputs.readers {
		c.positions[i] = maps.Clone(r.positions)
	}
	return c
}

func (l *loop) setTime() {
	if jump := l.dataflow.SetTime(l.Config.Now()); jump.Abs() >= noticeableJump {
		direction := "forwards"
		if jump < 0 {
			direction = "back"
		}
		l.Monitor.Notify(true, "the machine's clock has jumped %s by %s", direction, jump.Abs().Round(time.Second))
		// A machine that wakes from sleep looks the same, and has a backlog.
		l.dataflow.RestartIdleTimers()
	}
}

// awaitRoom goes between epochs. It holds up reading while the outbox is full, or the disk nearly so.
func (l *loop) awaitRoom(stop, abort context.Context) error {
	if l.replay == nil {
		if err := l.letters.shrinkToLimit(l.endEpoch); err != nil {
			return err
		}
	}
	start := time.Now()
	if err := l.awaitOutbox(stop, abort); err != nil {
		return err
	}
	l.dataflow.ShortOfDisk = l.disk.isShort()
	err := l.disk.await(stop, abort, func() error {
		if err := l.outbox.pauses.grant(abort); err != nil {
			return err
		}
		return l.Protocol.Blocked(l.owner)
	})
	if time.Since(start) >= NoticeableStall {
		l.setTime()
		l.dataflow.RestartIdleTimers()
	}
	return err
}

func (l *loop) awaitOutbox(stop, abort context.Context) (err error) {
	tooLong := time.After(StallAfter)
	for err == nil && stop.Err() == nil && abort.Err() == nil {
		if err := l.outbox.pauses.grant(abort); err != nil || !l.outbox.isFull() {
			return err
		}
		select {
		case <-l.outbox.moved:
			err = l.Protocol.RecordDeliveries()
		case <-tooLong:
			err = l.Protocol.Blocked(l.owner)
		case <-stop.Done():
		case <-abort.Done():
		}
	}
	return err
}
