package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"braid/connectors"
)

// delivery is the block at hand, and what is known of the attempts at it.
type delivery struct {
	connectors.Block
	// doubtSince is when the oldest attempt that may have stored some of it was made, and
	// unansweredSince the oldest of those that got no answer. Each is zero if there is none.
	doubtSince, unansweredSince time.Time
	// mayHaveStored says that an attempt of this run got further than a refusal that stores nothing.
	mayHaveStored bool
	// partitionLimit is the highest under which an attempt of this run was left in doubt.
	partitionLimit int
	// slowCounts is how often the counting of its receipts has run out of time.
	slowCounts int
}

func (d *delivery) inDoubt() bool { return !d.doubtSince.IsZero() }

func (d *delivery) forgetAttempts() { *d = delivery{Block: d.Block} }

// begin takes up a block. Any attempt of an earlier run came after it was sealed.
func (s *Sink) begin(block connectors.Block, sealed time.Time) {
	block.Data = nil // the caller reuses it
	s.block = delivery{Block: block}
	if (block.InDoubt || block.Overruled) && block.Token != s.state.Unsent {
		s.block.doubtSince = sealed
		if block.Token != s.state.Answered {
			s.block.unansweredSince = sealed
		}
	}
}

// Deliver makes one attempt to insert a block. After a failure that may pass, the
// next attempt goes to the next host.
func (s *Sink) Deliver(ctx context.Context, block connectors.Block) error {
	stored, err := parseBlock(block.Data)
	if err != nil {
		return err
	}
	if block.Token != s.block.Token || block.Overruled != s.block.Overruled {
		s.begin(block, stored.sealed)
	}
	err = bounded(ctx, func(ctx context.Context) error {
		err := s.attempt(ctx, stored)
		if errors.Is(err, errStale) {
			err = s.attempt(ctx, stored)
		}
		return err
	})
	if err == nil {
		s.block.forgetAttempts()
		return s.note(func(m *SinkState) { m.Filled = true })
	}
	if errors.Is(err, connectors.ErrRetryable) {
		s.client.failOver()
	}
	// Stored, so that a later run knows what this one has found out about the block.
	return cmp.Or(s.note(func(m *SinkState) {
		if !s.block.inDoubt() {
			m.Unsent = block.Token
		} else if s.block.unansweredSince.IsZero() {
			m.Answered = block.Token
		}
	}), err)
}

func (s *Sink) attempt(ctx context.Context, block *storedBlock) (err error) {
	// A refusal of the rows says nothing against the table.
	defer func() {
		stuck, ok := errors.AsType[*connectors.StuckBlock](err)
		s.suspect = err != nil && (!ok || stuck.Parts == nil && !stuck.BadRow)
	}()
	switch {
	case !s.settled[s.client.host]:
		err = s.settle(ctx)
	case s.suspect:
		_, err = s.inspect(ctx, false)
	case s.needsRecheck():
		err = s.recheck(ctx)
	}
	if err == nil {
		err = s.withhold()
	}
	if err != nil {
		return err
	}
	if !bytes.Equal(block.signature, s.current.signature) {
		block, err = block.encodeFor(s.current)
		if err != nil {
			return &connectors.StuckBlock{MaybeWritten: s.block.inDoubt(),
				Cause: fmt.Errorf("table %s was altered and cannot take a block that is waiting: %w; undo the change", s.id, err)}
		}
	}
	crashed, err := s.mayHaveCrashed(ctx)
	if err == nil {
		err = s.checkPartitions(ctx, block)
	}
	if err == nil && crashed {
		err = s.redeliver(ctx, block)
	} else if err == nil {
		err = s.insert(ctx, block, queryID(s.block.Token), s.block.Token)
	}
	if r, ok := errors.AsType[*refusal](err); ok && r.ofData() {
		return s.refused(ctx, block, err, r)
	}
	return err
}

// recheckInterval spaces the rechecks, as each costs about as much as a small insert. A change
// that falls between two is found by the next, or by the inspection after a failure.
const recheckInterval = 500 * time.Millisecond

// needsRecheck reports whether a recheck is due. It always is where an unnoticed ALTER would
// leave wrong values in the table.
func (s *Sink) needsRecheck() bool {
	return time.Since(s.recheckedAt) >= recheckInterval || s.cfg.Changes != nil || s.terms.casts || slices.ContainsFunc(s.current.targets, target.changesUnnoticed)
}

// Prepare implements connectors.Preparer. Where inserts are frequent, it makes a recheck that
// will soon be due, so that no row waits for one.
func (s *Sink) Prepare(ctx context.Context) {
	if s.suspect || s.needsRecheck() || time.Since(s.recheckedAt) < recheckInterval*4/5 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, recheckInterval)
	defer cancel()
	s.suspect = bounded(ctx, s.recheck) != nil
}

// recheck inspects the table anew if it has changed. An insert would not say so: the server
// takes a block into a table that was replaced or has lost its window.
func (s *Sink) recheck(ctx context.Context) error {
	s.recheckedAt = time.Now()
	found, err := catalog{client: s.client}.outlines(ctx, s.id)
	if err != nil && !errors.Is(err, errNoTable) {
		return err
	}
	if err == nil && found[0].UUID == s.seen.UUID && found[0].Definition == s.seen.Definition && slices.Equal(found[0].ViewNames, s.seen.ViewNames) &&
		(found[0].Server == s.seen.Server || s.balanced || s.cfg.AtLeastOnce) {
		return s.recognize(found[0])
	}
	_, err = s.inspect(ctx, false)
	return err
}

// withQueryID names a query. The server runs one with an id at a time, so a retry cannot
// overtake an attempt that a killed process left running.
func withQueryID(ctx context.Context, id string) context.Context {
	return driver.Context(ctx, driver.WithQueryID(id))
}

// insert sends rows of the block at hand, and notes what a failure leaves in doubt.
func (s *Sink) insert(ctx context.Context, block *storedBlock, id, token string) error {
	frames, err := withOneMethod(block.frames)
	if err == nil {
		err = s.noteSending()
	}
	if err != nil {
		return err
	}
	settings := maps.Clone(s.terms.settings)
	s.profile.set(settings, tokenSetting, token)
	send := s.client.insertHTTP
	if s.client.native {
		send = s.client.insertNative
	}
	started := s.now()
	sent, err := send(withQueryID(ctx, id), s.current.insert, settings, frames)
	if err == nil || !sent {
		return err
	}
	r, answered := errors.AsType[*refusal](err)
	if answered {
		r.storedNothing = r.beforeRows(s.seen) || r.ofData() && s.seen.checksFirst(r)
		if r.storedNothing {
			return err
		}
		s.block.mayHaveStored = s.block.mayHaveStored || r.ofData()
	}
	s.block.doubtSince = cmp.Or(s.block.doubtSince, started)
	s.block.partitionLimit = max(s.block.partitionLimit, s.terms.partitions)
	if !answered || s.seen.Engine == "Distributed" && r.lostShard() {
		s.block.unansweredSince = cmp.Or(s.block.unansweredSince, started)
	}
	return err
}

// withhold fails if the block at hand is in doubt, and the table may not know its token.
func (s *Sink) withhold() error {
	if !s.block.inDoubt() || s.block.Overruled || s.cfg.AtLeastOnce {
		return nil
	}
	if s.memory > 0 && s.now().Sub(s.block.doubtSince) > s.memory {
		why := fmt.Sprintf("remembers an insert for only %s (%s)", s.memory, replicatedSeconds)
		if err := s.note(func(m *SinkState) { m.Lapse = why }); err != nil {
			return err
		}
	}
	if s.state.Lapse == "" {
		return nil
	}
	return s.withheld(s.state.Lapse)
}

// withheld leaves it to the operator whether to send a block. why is the rest of a sentence
// that starts with the table's name.
func (s *Sink) withheld(why string) error {
	return &connectors.StuckBlock{MaybeWritten: true, Withheld: true, Cause: fmt.Errorf(
		"a block has been in doubt since %s, and table %s %s, so sending it could store its rows twice; system.query_log has any attempts under the query_id %s",
		s.block.doubtSince.UTC().Format(time.RFC3339), s.id, why, literal(queryID(s.block.Token)))}
}
