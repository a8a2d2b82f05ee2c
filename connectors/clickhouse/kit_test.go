package clickhouse

import (
	"crypto/rand"
	"errors"
	"strings"
	"testing"

	"braid/column"
	"braid/connectors"
	"braid/internal/localch"
)

var (
	bigint = column.Of(column.Int64)
	text   = column.Of(column.String)
)

const (
	null      = "NULL"
	mergeTree = " ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 100"
)

// fixture is a database of its own, written @ in statements, behind a proxy.
type fixture struct {
	*testing.T
	server  *localch.Server
	proxy   *localch.Proxy
	cfg     Config
	notices []string
}

// newFixture aims at table t, with a result of one column, n, of the given type.
func newFixture(t *testing.T, typ column.Type, statements ...string) *fixture {
	return newFixtureOn(t, localch.Shared(t), typ, statements...)
}

func newFixtureOn(t *testing.T, server *localch.Server, typ column.Type, statements ...string) *fixture {
	f := &fixture{T: t, server: server}
	f.proxy = localch.NewProxy(t, f.server)
	f.cfg = Config{
		URL: f.proxy.URL, Database: f.server.Database(t), Table: "t",
		Columns: []column.Field{{Name: "n", Type: typ}},
		Notify:  func(message string) { f.notices = append(f.notices, message) },
	}
	for _, statement := range statements {
		f.query(statement)
	}
	return f
}

func (f *fixture) query(sql string) string {
	f.Helper()
	return f.server.MustQuery(f, strings.ReplaceAll(sql, "@", f.cfg.Database))
}

func (f *fixture) want(sql string, lines ...string) {
	f.Helper()
	if got, want := f.query(sql), strings.Join(lines, "\n"); got != want {
		f.Errorf("%s:\n got %q\nwant %q", sql, got, want)
	}
}

func (f *fixture) open() *Sink {
	f.Helper()
	s, err := Open(f.Context(), f.cfg)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { s.Close() })
	return s
}

// seal encodes values, given as text, row after row.
func (f *fixture) seal(s *Sink, values ...string) (block connectors.Block, rejected []int) {
	f.Helper()
	rows := column.NewBatch(column.Types(f.cfg.Columns))
	rows.Rows = len(values) / len(rows.Columns)
	for i, value := range values {
		if v := rows.Columns[i%len(rows.Columns)]; value == null {
			v.AppendNull()
		} else if err := v.AppendText([]byte(value)); err != nil {
			f.Fatal(err)
		}
	}
	e := s.NewEncoder()
	reject := func(row int, _ error) { rejected = append(rejected, row) }
	e.Append(rows, 0, rows.Rows/2, reject)
	e.Append(rows, rows.Rows/2, rows.Rows, reject)
	block = connectors.Block{Token: rand.Text(), Rows: e.Rows()}
	var err error
	if block.Data, err = e.Seal(nil); err != nil {
		f.Fatal(err)
	}
	return block, rejected
}

func (f *fixture) deliver(s *Sink, block connectors.Block) {
	f.Helper()
	if err := s.Deliver(f.Context(), block); err != nil {
		f.Fatal(err)
	}
}

// wantError checks an error's mark, which is nil for a fatal one, and its words.
func (f *fixture) wantError(err, mark error, words ...string) {
	f.Helper()
	if err == nil {
		f.Fatalf("no error; want one with %q", words)
	}
	for _, m := range []error{connectors.ErrRetryable, connectors.ErrMisconfigured} {
		if errors.Is(err, m) != errors.Is(mark, m) {
			f.Errorf("%v: want the mark %v", err, mark)
		}
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			f.Errorf("%v: want %q", err, word)
		}
	}
}

func (f *fixture) wantRefusal(words ...string) string {
	f.Helper()
	f.wantError(Check(f.Context(), f.cfg), connectors.ErrMisconfigured, words...)
	_, err := Open(f.Context(), f.cfg)
	f.wantError(err, connectors.ErrMisconfigured, words...)
	return err.Error()
}
