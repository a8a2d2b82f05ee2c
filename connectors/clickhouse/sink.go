package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	driver "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/proto"

	"braid/connectors"
)

// insertSettings go with every INSERT, whatever the user's profile says. Those
// that a server does not know are left out.
var insertSettings = driver.Settings{
	"async_insert":          0,
	"wait_for_async_insert": 1,
	"insert_deduplicate":    1,
	"deduplicate_insert":    "enable",
	"deduplicate_blocks_in_dependent_materialized_views": 1,
	"materialized_views_ignore_errors":                   0,
	"distributed_foreground_insert":                      1,
	// The server then takes a Native block whole, whatever its size.
	"use_strict_insert_block_limits": 0,
	// NULL into a column that is not Nullable stores the column's DEFAULT.
	"input_format_null_as_default":             1,
	"input_format_defaults_for_omitted_fields": 1,
	// A column that was altered refuses the block instead of casting it.
	"input_format_native_allow_types_conversion": 0,
}

// Sink writes to one table. It implements connectors.Sink.
type Sink struct {
	cfg      Config
	client   *client
	id       tableName
	settings driver.Settings
	now      func() time.Time
	// opened is the mapping that Open found. Encoders use it for good.
	opened *mapping

	// The rest belongs to the goroutine that delivers.
	current *mapping
	// window and memory are those of the latest audit.
	window int
	memory time.Duration
	// suspect is set by a failure, after which the table is inspected anew.
	suspect bool
	// doubtSince is when the oldest unanswered attempt was made, if there is one.
	doubtSince time.Time
	// openedAt is cleared by the first delivery. Until then a block that was
	// sealed earlier may have been sent by an earlier process.
	openedAt time.Time
}

// Open makes one attempt to connect, creates the table if it is missing, and
// checks that it can take the result exactly once. Its errors are marked
// retryable or misconfigured.
func Open(ctx context.Context, cfg Config) (*Sink, error) {
	c, err := newClient(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Notify == nil {
		cfg.Notify = func(string) {}
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	s := &Sink{cfg: cfg, client: c, now: time.Now, openedAt: time.Now(), window: ampleWindow}
	if err := s.open(ctx); err != nil {
		c.conn.Close()
		return nil, atStart(err)
	}
	return s, nil
}

func (s *Sink) open(ctx context.Context) error {
	if err := s.meetServer(ctx); err != nil {
		return err
	}
	warnings, err := s.inspect(ctx, s.cfg.FixTarget)
	if errors.Is(err, errNoTable) && s.current == nil {
		if err := s.create(ctx); err != nil {
			return err
		}
		warnings, err = s.inspect(ctx, s.cfg.FixTarget)
	}
	for _, warning := range warnings {
		s.cfg.Notify(warning)
	}
	s.opened = s.current
	return err
}

// meetServer checks the version and the database, and learns which settings exist.
func (s *Sink) meetServer(ctx context.Context) error {
	rows, err := selectRows[struct {
		Version, Current string
		Databases        []string
	}](ctx, s.client, "SELECT version() AS version, currentDatabase() AS current, groupArray(name) AS databases FROM system.databases")
	if err != nil {
		return err
	}
	if len(rows) != 1 {
		return fmt.Errorf("%s does not answer like ClickHouse", s.client.address)
	}
	if err := checkVersion(rows[0].Version); err != nil {
		return err
	}
	s.id = tableName{cmp.Or(s.client.database, rows[0].Current), s.cfg.Table}
	if !slices.Contains(rows[0].Databases, s.id.database) {
		return fmt.Errorf("ClickHouse at %s has no database %q that the user may see; run: CREATE DATABASE %s",
			s.client.address, s.id.database, identifier(s.id.database))
	}
	known, err := s.client.settings(ctx, "settings", slices.Collect(maps.Keys(insertSettings)))
	s.settings = driver.Settings{}
	for name := range known {
		s.settings[name] = insertSettings[name]
	}
	return err
}

func checkVersion(version string) error {
	if v := proto.ParseVersion(version); v.Major < 25 || v.Major == 25 && v.Minor < 8 {
		return fmt.Errorf("the server is ClickHouse %q, and braid needs 25.8 or later; upgrade it", version)
	}
	return nil
}

func (s *Sink) create(ctx context.Context) error {
	statement, err := createStatement(s.id, s.cfg.Columns, s.cfg.OrderBy)
	if err != nil {
		return err
	}
	if err := s.client.exec(ctx, statement); err != nil {
		return fmt.Errorf("create table %s: %w", s.id, err)
	}
	s.cfg.Notify("created table " + s.id.String())
	return nil
}

// inspect maps the result to the table as it is now, and checks that the table
// drops a repeated block.
func (s *Sink) inspect(ctx context.Context, fix bool) (warnings []string, err error) {
	t, err := s.remap(ctx)
	if err != nil || s.cfg.AtLeastOnce {
		return nil, err
	}
	a, err := s.client.audit(ctx, t, s.current)
	if err != nil {
		return nil, err
	}
	if fix && a.fixable() {
		for _, f := range a.flaws {
			if err := s.client.exec(ctx, f.fix); err != nil {
				return nil, fmt.Errorf("%s: %w", f.fix, err)
			}
			s.cfg.Notify("ran " + f.fix)
		}
		return s.inspect(ctx, false)
	}
	s.window, s.memory = a.window, a.memory
	return a.warnings, a.err()
}

func (s *Sink) remap(ctx context.Context) (*table, error) {
	t, err := s.client.describe(ctx, s.id)
	if err != nil {
		return nil, err
	}
	m, err := t.mapColumns(s.cfg.Columns)
	if err != nil {
		return nil, err
	}
	if s.current != nil && !bytes.Equal(s.current.signature, m.signature) {
		s.cfg.Notify(fmt.Sprintf("table %s was altered; each block is encoded a second time until the pipeline restarts", s.id))
	}
	s.current = m
	return t, nil
}

// NewEncoder returns an empty encoder.
func (s *Sink) NewEncoder() connectors.Encoder { return newEncoder(s.opened) }

// Deliver makes one attempt to insert a block.
func (s *Sink) Deliver(ctx context.Context, block connectors.Block) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	stored, err := parseBlock(block.Data)
	if err != nil {
		return err
	}
	if stored.sealed.Before(s.openedAt.Truncate(time.Millisecond)) {
		s.doubtSince = stored.sealed
	}
	err = s.attempt(ctx, stored, block.Token)
	if errors.Is(err, errSchemaChanged) {
		err = s.attempt(ctx, stored, block.Token)
	}
	if err == nil {
		s.doubtSince, s.openedAt = time.Time{}, time.Time{}
	}
	return err
}

func (s *Sink) attempt(ctx context.Context, block *storedBlock, token string) (err error) {
	defer func() { s.suspect = err != nil }()
	if s.suspect {
		_, err = s.inspect(ctx, false)
	} else if slices.ContainsFunc(s.current.targets, func(to target) bool { return to.family == decimals || to.family == enums }) {
		// The server's check of types misses a decimal's precision and an enum's default.
		_, err = s.remap(ctx)
	}
	if err != nil {
		return err
	}
	if !s.doubtSince.IsZero() && s.memory > 0 && s.now().Sub(s.doubtSince) > s.memory {
		return fmt.Errorf("a block has been in doubt since %s, longer than the %s for which table %s remembers inserts, so sending it could store its rows twice; "+
			"to send it all the same, raise the table's %s and start again", s.doubtSince.UTC().Format(time.RFC3339), s.memory, s.id, replicatedSeconds)
	}
	if !bytes.Equal(block.signature, s.current.signature) {
		if block, err = block.encodeFor(s.current); err != nil {
			return fmt.Errorf("table %s was altered and cannot take a block that is waiting: %w; undo the change and start again", s.id, err)
		}
	}
	return s.insert(ctx, block.frames, token)
}

func (s *Sink) insert(ctx context.Context, frames []byte, token string) error {
	settings := maps.Clone(s.settings)
	settings["decompress"] = 1
	settings["insert_deduplication_token"] = token
	// Each partition takes a place in the window, so a block that touched more
	// would push out its own token.
	settings["max_partitions_per_insert_block"] = s.window
	// The server runs one query with an id at a time, so a retry cannot overtake
	// an attempt that a killed process left running.
	ctx = driver.Context(ctx, driver.WithSettings(settings), driver.WithQueryID("braid-"+token))

	body := &borrowed{data: frames}
	started := s.now()
	err := s.client.conn.InsertFormat(ctx, "Native", s.current.insert, body)
	unread := body.giveBack()
	if err == nil {
		return nil
	}
	if s.doubtSince.IsZero() && unread == 0 {
		s.doubtSince = started
	}
	return s.client.failure(err)
}

// Close drops the connection.
func (s *Sink) Close() error { return s.client.conn.Close() }

// borrowed reads bytes that their owner will reuse. After a failure, net/http may
// go on reading a body when the request has returned.
type borrowed struct {
	mu       sync.Mutex
	data     []byte
	returned bool
}

func (b *borrowed) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.data) == 0 {
		return 0, io.EOF
	}
	if b.returned {
		return 0, io.ErrClosedPipe
	}
	n := copy(p, b.data)
	b.data = b.data[n:]
	return n, nil
}

// giveBack ends the reading and returns the number of bytes that were never read.
func (b *borrowed) giveBack() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.returned = true
	return len(b.data)
}
