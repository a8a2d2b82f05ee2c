package clickhouse

import (
	"errors"
	"strings"
	"testing"
	"time"

	"braid/connectors"
)

const soundTable = "CREATE TABLE @.t (n Int64)" + mergeTree

func newLasting(t *testing.T, statements ...string) *fixture {
	return lasting(newFixture(t, bigint, statements...))
}

// lasting has a fixture's sinks go on from each other's sink state, as runs of a pipeline do.
func lasting(f *fixture) *fixture {
	f.cfg.SaveState = func(state SinkState) error {
		f.cfg.State = state
		return nil
	}
	return f
}

func (f *fixture) write(s *Sink, values ...string) {
	f.Helper()
	block, _ := f.seal(s, values...)
	f.deliver(s, block)
	s.recheckedAt = s.recheckedAt.Add(-recheckInterval)
}

func (f *fixture) wantStuck(err error, want connectors.StuckBlock, words ...string) {
	f.Helper()
	f.wantError(err, nil, words...)
	if got, ok := errors.AsType[*connectors.StuckBlock](err); !ok || got.MaybeWritten != want.MaybeWritten || got.Withheld != want.Withheld || got.MaybeWritten && (got.Parts != nil || got.BadRow) {
		f.Errorf("got %#v, want %+v", got, want)
	}
}

// inherited is a block as the next run finds it.
func inherited(block connectors.Block) connectors.Block {
	block.InDoubt = true
	return block
}

var withheld = connectors.StuckBlock{MaybeWritten: true, Withheld: true}

func TestBlockInDoubtForTooLong(t *testing.T) {
	f := newLasting(t)
	// reopen gives a sink, two hours on, for a table that remembers as a replicated one does.
	reopen := func(memory time.Duration) *Sink {
		s := f.open()
		s.memory, s.now = memory, func() time.Time { return time.Now().Add(2 * time.Hour) }
		return s
	}
	s := f.open()
	neverSent, _ := f.seal(s, "1")
	f.proxy.Down(true)
	f.wantError(s.Deliver(t.Context(), neverSent), connectors.ErrRetryable)
	f.proxy.Down(false)
	f.deliver(reopen(time.Hour), inherited(neverSent))

	s = f.open()
	block, _ := f.seal(s, "2")
	f.proxy.LoseReplies(1)
	f.wantError(s.Deliver(t.Context(), block), connectors.ErrRetryable)
	late := reopen(time.Hour)
	s.memory, s.now, s.suspect = late.memory, late.now, false
	f.wantStuck(late.Deliver(t.Context(), inherited(block)), withheld, "in doubt since", replicatedSeconds, "braid-"+block.Token)
	f.wantStuck(s.Deliver(t.Context(), block), withheld, "in doubt since")
	// A longer memory does not bring the token back.
	f.wantStuck(reopen(24*time.Hour).Deliver(t.Context(), inherited(block)), withheld, "for only 1h")
	f.deliver(reopen(time.Hour), block)
	f.want("SELECT n FROM @.t ORDER BY n", "1", "2")
}

func TestTableThatStopsRememberingTakesNoBlock(t *testing.T) {
	for _, change := range []string{
		"ALTER TABLE @.t MODIFY SETTING non_replicated_deduplication_window = 0",
		"CREATE MATERIALIZED VIEW @.v ENGINE = MergeTree ORDER BY n AS SELECT n FROM @.t",
	} {
		f := newLasting(t, soundTable)
		s := f.open()
		f.write(s, "1")
		f.query(change)
		block, _ := f.seal(s, "2")
		f.wantError(s.Deliver(t.Context(), block), nil, "has no deduplication window", "MODIFY SETTING")
		f.want("SELECT n FROM @.t", "1")
		f.cfg.FixTarget = true
		f.deliver(f.open(), inherited(block))
		f.want("SELECT n FROM @.t ORDER BY n", "1", "2")
	}
}

func TestEarlyRecheckLeavesItsFindingToTheNextBlock(t *testing.T) {
	f := newLasting(t, soundTable)
	s := f.open()
	f.write(s, "1")
	f.query("ALTER TABLE @.t MODIFY SETTING non_replicated_deduplication_window = 0")
	// A slow machine may take the recheck from nearly due to overdue.
	for !s.suspect {
		s.recheckedAt = time.Now().Add(-recheckInterval * 4 / 5)
		before := s.recheckedAt
		s.Prepare(t.Context())
		if !s.suspect && time.Since(before) < recheckInterval {
			t.Fatal("the change was not found")
		}
	}
	block, _ := f.seal(s, "2")
	f.wantError(s.Deliver(t.Context(), block), nil, "has no deduplication window")
	f.want("SELECT n FROM @.t", "1")
}

func TestMendedWindowDoesNotClearADoubt(t *testing.T) {
	f := newLasting(t, soundTable)
	s := f.open()
	block, _ := f.seal(s, "1")
	f.proxy.LoseReplies(1)
	f.wantError(s.Deliver(t.Context(), block), connectors.ErrRetryable)
	f.query("ALTER TABLE @.t MODIFY SETTING non_replicated_deduplication_window = 0")
	f.cfg.FixTarget = true
	f.wantStuck(f.open().Deliver(t.Context(), inherited(block)), withheld, "unable to drop a repeated block")
	f.want("SELECT n FROM @.t", "1")
}

func TestLostTableStopsUntilItIsForgotten(t *testing.T) {
	for name, c := range map[string]struct{ statements, problem, rows string }{
		"dropped":   {"DROP TABLE @.t", "does not exist", "[2]"},
		"recreated": {"DROP TABLE @.t;" + soundTable, "is not the one", "[2]"},
		"exchanged": {"CREATE TABLE @.u AS @.t; INSERT INTO @.u SELECT * FROM @.t; EXCHANGE TABLES @.t AND @.u", "is not the one", "[1,2]"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newLasting(t, soundTable)
			s := f.open()
			f.write(s, "1")
			for statement := range strings.SplitSeq(c.statements, ";") {
				f.query(statement)
			}
			block, _ := f.seal(s, "2")
			f.wantError(s.Deliver(t.Context(), block), nil, c.problem)
			_, err := Open(t.Context(), f.cfg)
			f.wantError(err, connectors.ErrMisconfigured, c.problem)
			lost, _ := errors.AsType[*connectors.LostTarget](err)
			f.cfg.Forget = lost.ID
			f.deliver(f.open(), inherited(block))
			f.want("SELECT arraySort(groupArray(n)) FROM @.t", c.rows)

			f.query("DROP TABLE @.t")
			_, err = Open(t.Context(), f.cfg)
			f.wantError(err, connectors.ErrMisconfigured, "does not exist") // the id served once
		})
	}
}

func TestChangeBetweenTwoGlancesIsStillFound(t *testing.T) {
	f := newLasting(t, soundTable)
	s := f.open()
	f.write(s, "1")
	s.recheckedAt = time.Now().Add(time.Hour)
	f.query("RENAME TABLE @.t TO @.u")
	block, _ := f.seal(s, "2")
	f.wantError(s.Deliver(t.Context(), block), nil, "though the pipeline has written to it")
	f.query("RENAME TABLE @.u TO @.t")
	f.deliver(s, block)

	f.query("ALTER TABLE @.t MODIFY SETTING non_replicated_deduplication_window = 0")
	block, _ = f.seal(s, "3")
	f.proxy.LoseReplies(1)
	f.wantError(s.Deliver(t.Context(), block), connectors.ErrRetryable)
	f.wantError(s.Deliver(t.Context(), block), nil, "has no deduplication window")
	f.cfg.FixTarget = true
	f.wantStuck(f.open().Deliver(t.Context(), inherited(block)), withheld)
	f.want("SELECT n FROM @.t ORDER BY n", "1", "2", "3")
}

func TestBlockInDoubtIsNotSentToACopyOfItsTable(t *testing.T) {
	f := newLasting(t, soundTable, "CREATE TABLE @.u AS @.t")
	s := f.open()
	block, _ := f.seal(s, "1")
	f.proxy.LoseReplies(1)
	f.wantError(s.Deliver(t.Context(), block), connectors.ErrRetryable)
	f.query("INSERT INTO @.u SELECT * FROM @.t")
	f.query("EXCHANGE TABLES @.t AND @.u")
	f.wantStuck(s.Deliver(t.Context(), block), withheld, "has been replaced")
	f.want("SELECT n FROM @.t", "1")
}

func TestTruncatedTableIsToldOfAndGetsTheBlockInDoubt(t *testing.T) {
	f := newLasting(t, soundTable)
	s := f.open()
	f.write(s, "1")
	block, _ := f.seal(s, "2")
	f.proxy.LoseReplies(1)
	f.wantError(s.Deliver(t.Context(), block), connectors.ErrRetryable)
	f.query("TRUNCATE TABLE @.t")
	f.deliver(s, block)
	f.want("SELECT n FROM @.t", "2")
	if len(f.notices) != 1 || !strings.Contains(f.notices[0], "was found empty") {
		t.Errorf("notices: %q", f.notices)
	}
}

func TestRefusalSaysWhetherRowsMayBeWritten(t *testing.T) {
	const checked = " (n Int64, CONSTRAINT small CHECK n < 5)" + mergeTree
	for name, c := range map[string]struct {
		statements []string
		written    bool
	}{
		"a constraint":        {[]string{"CREATE TABLE @.t" + checked, "CREATE MATERIALIZED VIEW @.v" + mergeTree + " AS SELECT n FROM @.t"}, false},
		"a view's constraint": {[]string{soundTable, "CREATE TABLE @.u" + checked, "CREATE MATERIALIZED VIEW @.v TO @.u AS SELECT n FROM @.t"}, true},
		"a view that throws":  {[]string{soundTable, "CREATE MATERIALIZED VIEW @.v" + mergeTree + " AS SELECT throwIf(n = 7) AS n FROM @.t"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newLasting(t, c.statements...)
			s := f.open()
			block, _ := f.seal(s, "1", "7")
			f.wantStuck(s.Deliver(t.Context(), block), connectors.StuckBlock{MaybeWritten: c.written})
			f.wantStuck(f.open().Deliver(t.Context(), inherited(block)), connectors.StuckBlock{MaybeWritten: c.written})
			if !c.written {
				f.want("SELECT (SELECT count() FROM @.t), count() FROM @.v", "0\t0")
			}
		})
	}
}

func TestReplicasHaveOneIdentity(t *testing.T) {
	identity := func(uuid, path string) string {
		return (&Sink{}).identity(&table{UUID: uuid, Engine: "ReplicatedMergeTree", EngineFull: "ReplicatedMergeTree('" + path + "', '{replica}') ORDER BY n"})
	}
	if identity("a", "/t/{shard}") != identity("b", "/t/{shard}") || identity("a", "/{uuid}/{shard}") == identity("b", "/{uuid}/{shard}") {
		t.Error("the identity does not follow the Keeper path")
	}
}

func TestResendInAClusterCoversOneBlock(t *testing.T) {
	f := newLasting(t)
	f.cfg.Writers = 1
	s := f.open()
	f.write(s, "1")
	first, _ := f.seal(s, "2")
	second, _ := f.seal(s, "3")
	f.cfg.State.Lapse = "has been replaced"
	s = f.open()
	f.wantStuck(s.Deliver(t.Context(), inherited(first)), withheld)
	first.Overruled = true
	f.deliver(s, first)
	f.wantStuck(s.Deliver(t.Context(), inherited(second)), withheld)
	second.Overruled = true
	f.deliver(s, second)
	f.write(s, "4")
	if f.cfg.State.Lapse != "" {
		t.Errorf("the lapse outlasts the blocks in doubt: %q", f.cfg.State.Lapse)
	}
	f.want("SELECT arraySort(groupArray(n)) FROM @.t", "[1,2,3,4]")
}
