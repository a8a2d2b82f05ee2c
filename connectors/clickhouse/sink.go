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
	"insert_distributed_one_random_shard":                0,
	// By default a replica that has lost Keeper holds an insert for minutes, which
	// another host could take.
	"insert_keeper_max_retries": 3,
	// Over the native protocol, the server then reads a statement's own data.
	"send_table_structure_on_insert_with_inline_data": 0,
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
	cfg    Config
	client *client
	id     tableName
	now    func() time.Time
	// opened is the mapping that Open found. Encoders use it for good.
	opened *mapping
	// highestVersion is what Open found in a table of changes.
	highestVersion int64

	// The rest belongs to the goroutine that delivers.
	current *mapping
	// settled holds, for each host that has passed its first checks, the insert
	// settings that it knows. settings are those of the host in use.
	settled  map[*host]driver.Settings
	settings driver.Settings
	// ledger says where auditedOn remembers tokens, as the latest audit found.
	ledger    ledger
	auditedOn *host
	// window and memory are those of the latest audit.
	window int
	memory time.Duration
	// suspect is set by a failure, after which the table is inspected anew.
	suspect bool
	// seen is the table as the latest inspection found it.
	seen      *table
	glancedAt time.Time
	memo      Memo
	// token is that of the block at hand, and doubtSince is when the oldest attempt that
	// may have stored some of it was made, if there is one.
	token      string
	doubtSince time.Time
}

// Open makes one attempt to connect, creates the table if it is missing, and
// checks that it can take the result exactly once. Its errors are marked
// retryable or misconfigured.
func Open(ctx context.Context, cfg Config) (*Sink, error) {
	s, err := newSink(cfg)
	if err != nil {
		return nil, err
	}
	if err := s.onEveryHost(ctx, s.settle); err != nil {
		s.Close()
		return nil, err
	}
	s.opened = s.current
	// The latest checks were of the last host, and the first is in use.
	s.suspect = len(s.client.hosts) > 1
	return s, nil
}

func newSink(cfg Config) (*Sink, error) {
	if err := cfg.Create.validate(); err != nil {
		return nil, connectors.Misconfigured(err)
	}
	if cfg.Changes != nil {
		if err := cfg.Changes.checkOptions(cfg.Create); err != nil {
			return nil, connectors.Misconfigured(err)
		}
	}
	c, err := newClient(cfg)
	if err != nil {
		return nil, err
	}
	if cfg.Notify == nil {
		cfg.Notify = func(string) {}
	}
	if cfg.Warn == nil {
		cfg.Warn = cfg.Notify
	}
	return &Sink{cfg: cfg, client: c, now: time.Now, memo: cfg.Memo, window: ampleWindow, settled: map[*host]driver.Settings{}}, nil
}

// onEveryHost runs a check on each host, and ends on the first that answered.
func (s *Sink) onEveryHost(ctx context.Context, check func(context.Context) error) error {
	var first *host
	var failures []error
	for _, s.client.host = range s.client.hosts {
		switch err := bounded(ctx, check); {
		case err == nil:
			first = cmp.Or(first, s.client.host)
		case errors.Is(err, connectors.ErrRetryable):
			failures = append(failures, err)
		default:
			return connectors.Misconfigured(err)
		}
	}
	if first == nil {
		return errors.Join(failures...)
	}
	for _, err := range failures {
		s.cfg.Notify(fmt.Sprintf("%v; using %s", err, first.address))
	}
	s.client.host = first
	return nil
}

// settle prepares the host in use for its first insert.
func (s *Sink) settle(ctx context.Context) error {
	if err := s.meetServer(ctx); err != nil {
		return err
	}
	opensChanges := s.cfg.Changes != nil && s.opened == nil
	if opensChanges {
		// A name that the view cannot have is refused before any table is made.
		if _, err := s.viewStatement(ctx); err != nil {
			return err
		}
	}
	warnings, err := s.inspect(ctx, s.cfg.FixTarget)
	if errors.Is(err, errNoTable) {
		if err := s.create(ctx); err != nil {
			return err
		}
		warnings, err = s.inspect(ctx, s.cfg.FixTarget)
	}
	for _, warning := range warnings {
		s.cfg.Notify(warning)
	}
	if err == nil && opensChanges {
		if err = s.meetRows(ctx); err == nil {
			err = s.createView(ctx)
		}
	}
	if err == nil {
		s.settled[s.client.host] = s.settings
	}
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
	known, err := s.client.namedValues(ctx, "SELECT name FROM system.settings WHERE name IN "+listOf(slices.Collect(maps.Keys(insertSettings))...))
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

// inspect maps the result to the table as it is now, and checks that the table
// drops a repeated block.
func (s *Sink) inspect(ctx context.Context, fix bool) (warnings []string, err error) {
	fixes, warnings, err := s.survey(ctx, fix)
	if err != nil || len(fixes) == 0 {
		return warnings, err
	}
	for _, statement := range fixes {
		if err := s.client.exec(ctx, statement); err != nil {
			return nil, fmt.Errorf("%s: %w", statement, err)
		}
		s.cfg.Notify("ran " + statement)
	}
	return s.inspect(ctx, false)
}

// survey is the part of inspect that alters nothing. With fix, it judges the table as
// its fixes would leave it, so that none is run on a table that is refused anyway.
func (s *Sink) survey(ctx context.Context, fix bool) (fixes, warnings []string, err error) {
	t, err := s.client.describe(ctx, s.id)
	if err == nil || errors.Is(err, errNoTable) {
		err = cmp.Or(s.recognize(t), err)
	}
	if err != nil {
		return nil, nil, err
	}
	s.seen = t
	if warnings, err = s.checkChanges(ctx, t); err != nil {
		return nil, nil, err
	}
	if fix {
		fixes = t.widen(s.cfg.Columns)
	}
	if err := s.mapTo(ctx, t); err != nil || s.cfg.AtLeastOnce {
		return fixes, warnings, err
	}
	a, err := s.audit(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	if len(a.flaws) > 0 {
		if err := s.noteLapse("has for a time been unable to drop a repeated block"); err != nil {
			return nil, nil, err
		}
	}
	if fix && a.fixable() {
		for _, f := range a.flaws {
			fixes = append(fixes, f.fix)
		}
		return fixes, nil, nil
	}
	s.window, s.memory = a.window, a.memory
	return fixes, append(warnings, a.warnings...), a.err()
}

// audit also checks that a retry would meet the tokens of earlier attempts.
func (s *Sink) audit(ctx context.Context, t *table) (*audit, error) {
	a, err := s.client.audit(ctx, t, s.current, s.cfg.Writers)
	if err != nil || len(a.flaws) > 0 && !a.fixable() {
		return a, err
	}
	if id, moved := a.ledger.moved(s.ledger); moved {
		if s.auditedOn != s.client.host {
			return nil, fmt.Errorf("table %s on %s and on %s are not replicas of each other, so a retry after a failover could store rows twice; "+
				"list the replicas of one shard, or write through a Distributed table", id, s.auditedOn.address, s.client.address)
		}
		if err := s.noteLapse("has changed its shards or replicas"); err != nil {
			return nil, err
		}
	}
	s.ledger, s.auditedOn = a.ledger, s.client.host
	return a, nil
}

// glanceInterval spaces the glances, as each costs about as much as a small insert. A change
// that falls between two is found by the next, or by the inspection after a failure.
const glanceInterval = 500 * time.Millisecond

// needsGlance is always true where a late one would leave wrong values in the table.
func (s *Sink) needsGlance() bool {
	return time.Since(s.glancedAt) >= glanceInterval || s.cfg.Changes != nil || slices.ContainsFunc(s.current.targets, target.changesUnnoticed)
}

// glance inspects the table anew if it has changed. An insert would not say so: the server
// takes a block into a table that was replaced or has lost its window.
func (s *Sink) glance(ctx context.Context) error {
	s.glancedAt = time.Now()
	found, err := catalog{client: s.client}.outlines(ctx, s.id)
	if err != nil && !errors.Is(err, errNoTable) {
		return err
	}
	if err == nil && found[0].UUID == s.seen.UUID && found[0].Definition == s.seen.Definition && slices.Equal(found[0].ViewNames, s.seen.ViewNames) {
		return s.recognize(found[0])
	}
	_, err = s.inspect(ctx, false)
	return err
}

func (s *Sink) mapTo(ctx context.Context, t *table) error {
	if err := s.client.evaluateDefaults(ctx, t); err != nil {
		return err
	}
	m, err := t.mapColumns(s.cfg.Columns)
	if err != nil {
		return err
	}
	if s.current != nil && !bytes.Equal(s.current.signature, m.signature) {
		s.cfg.Notify(fmt.Sprintf("table %s was altered; each block is encoded a second time until the pipeline restarts", s.id))
	}
	s.current = m
	return nil
}

// NewEncoder returns an empty encoder.
func (s *Sink) NewEncoder() connectors.Encoder { return newEncoder(s.opened) }

// Deliver makes one attempt to insert a block. After a failure that may pass, the
// next attempt goes to the next host.
func (s *Sink) Deliver(ctx context.Context, block connectors.Block) error {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	stored, err := parseBlock(block.Data)
	if err != nil {
		return err
	}
	if block.Token != s.token {
		if s.token, s.doubtSince = block.Token, (time.Time{}); block.InDoubt && block.Token != s.memo.Unsent {
			s.doubtSince = stored.sealed
		}
	}
	err = s.attempt(ctx, stored)
	if errors.Is(err, errSchemaChanged) {
		err = s.attempt(ctx, stored)
	}
	if err == nil {
		s.doubtSince = time.Time{}
		return s.note(func(m *Memo) { m.Filled = true })
	}
	if errors.Is(err, connectors.ErrRetryable) {
		s.client.failOver()
	}
	if s.doubtSince.IsZero() {
		// A later run then need not take the block to be in doubt.
		err = cmp.Or(s.note(func(m *Memo) { m.Unsent = block.Token }), err)
	}
	return err
}

func (s *Sink) attempt(ctx context.Context, block *storedBlock) (err error) {
	defer func() { s.suspect = err != nil }()
	settings, settled := s.settled[s.client.host]
	s.settings = settings
	switch {
	case !settled:
		err = s.settle(ctx)
	case s.suspect:
		_, err = s.inspect(ctx, false)
	case s.needsGlance():
		err = s.glance(ctx)
	}
	if err == nil {
		err = s.withhold()
	}
	if err != nil {
		return err
	}
	if !bytes.Equal(block.signature, s.current.signature) {
		if block, err = block.encodeFor(s.current); err != nil {
			return s.stuck(fmt.Errorf("table %s was altered and cannot take a block that is waiting: %w; undo the change", s.id, err))
		}
	}
	if err := s.noteSending(); err != nil {
		return err
	}
	err = s.insert(ctx, block.frames)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.concernsRows() {
		return s.stuck(err)
	}
	return err
}

func (s *Sink) stuck(cause error) error {
	return &connectors.StuckBlock{Cause: cause, MaybeWritten: !s.doubtSince.IsZero()}
}

func (s *Sink) insert(ctx context.Context, frames []byte) error {
	settings := maps.Clone(s.settings)
	settings["insert_deduplication_token"] = s.token
	// Each partition takes a place in the window, so a block that touched more
	// would push out its own token.
	settings["max_partitions_per_insert_block"] = s.window
	if slices.ContainsFunc(s.current.targets, func(to target) bool { return to.contains(hasTypedPaths) }) {
		settings["date_time_input_format"] = "best_effort"
	}
	send := s.client.insertHTTP
	if s.client.native {
		send = s.client.insertNative
	}
	started := s.now()
	// The server runs one query with an id at a time, so a retry cannot overtake
	// an attempt that a killed process left running.
	sent, err := send(driver.Context(ctx, driver.WithQueryID(queryID(s.token))), s.current.insert, settings, frames)
	if refused, ok := errors.AsType[*refusal](err); ok && refused.upFront && s.seen.Engine != "Distributed" {
		sent = false
	}
	if err != nil && sent && s.doubtSince.IsZero() {
		s.doubtSince = started
	}
	return err
}

func queryID(token string) string { return "braid-" + token }

// Close drops the connections.
func (s *Sink) Close() error { return s.client.close() }
