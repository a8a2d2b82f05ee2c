package clickhouse

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"braid/connectors"
)

// Sink writes to one table. It implements connectors.Sink.
type Sink struct {
	// previews is set for one that alters nothing.
	previews bool
	cfg      Config
	client   *client
	id       tableName
	now      func() time.Time
	// opened is the mapping that Open found. Encoders use it for good.
	opened *mapping
	// highestVersion is what Open found in a table of changes.
	highestVersion int64

	// The rest belongs to the goroutine that delivers.
	current *mapping
	// settled has the hosts that have passed their first checks.
	settled map[*host]bool
	// balanced is set once more than one server has answered at the URL's one address.
	balanced bool
	// ledger says where auditedOn remembers tokens, as the latest audit found.
	ledger    ledger
	auditedOn *host
	// These are as the latest inspection found them. window and memory are those of audit.
	seen    *table
	profile profile
	terms   insertTerms
	stores  stores
	window  int
	memory  time.Duration
	// suspect is set by a failure, after which the table is inspected anew.
	suspect     bool
	recheckedAt time.Time
	state       SinkState
	block       delivery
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
	return &Sink{cfg: cfg, client: c, now: time.Now, state: cfg.State, window: ampleWindow, settled: map[*host]bool{}}, nil
}

// withSink runs f on the first host that answers, with a sink that has not looked at its table.
func withSink(ctx context.Context, cfg Config, f func(context.Context, *Sink) error) error {
	s, err := newSink(cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.client.onAnyHost(ctx, func(ctx context.Context) error {
		if err := s.checkServer(ctx); err != nil {
			return err
		}
		return f(ctx, s)
	})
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
	if err := s.checkServer(ctx); err != nil {
		return err
	}
	if s.auditedOn == nil && s.state.Table == s.id.String() && s.state.Place != "" {
		s.ledger = ledger{s.id: s.state.Place}
	}
	opensChanges := s.cfg.Changes != nil && s.opened == nil
	if opensChanges {
		// A name that the view cannot have is refused before any table is made.
		if _, err := s.viewStatement(ctx); err != nil {
			return err
		}
	}
	if err := s.addFollowed(ctx); err != nil {
		return err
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
		err = s.checkRows(ctx)
		if err == nil {
			err = s.createView(ctx)
		}
	}
	s.settled[s.client.host] = err == nil
	return err
}

// inspect maps the result to the table as it is now, and checks that the table
// drops a repeated block.
func (s *Sink) inspect(ctx context.Context, fix bool) (warnings []string, err error) {
	fixes, warnings, err := s.survey(ctx, fix)
	if err != nil || len(fixes) == 0 {
		return warnings, err
	}
	for _, statement := range fixes {
		switch err := s.client.exec(ctx, statement); {
		case err == nil:
			s.cfg.Notify("ran " + statement)
		case isDenied(err) && slices.Contains(s.stores.fixes, statement): // a table can do without receipts
			s.cfg.Notify(fmt.Sprintf("--fix-target could not alter table %s: %v", s.id, err))
		default:
			return nil, fmt.Errorf("%s: %w", statement, err)
		}
	}
	return s.inspect(ctx, false)
}

// survey is the part of inspect that alters nothing. With fix, it judges the table as
// its fixes would leave it, so that none is run on a table that is refused anyway.
func (s *Sink) survey(ctx context.Context, fix bool) (fixes, warnings []string, err error) {
	s.profile, err = s.client.profile(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := s.detectBalancer(ctx); err != nil {
		return nil, nil, err
	}
	t, err := s.client.describe(ctx, s.id)
	if err == nil || errors.Is(err, errNoTable) {
		err = cmp.Or(s.recognize(t), err)
	}
	if err != nil {
		return nil, nil, err
	}
	s.seen = t
	warnings, err = s.checkChanges(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	if fix {
		fixes = t.widen(s.cfg.Columns)
	} else if s.previews {
		t.widen(s.cfg.followed())
	}
	if err := s.mapTo(ctx, t); err != nil {
		return nil, nil, err
	}
	if s.cfg.AtLeastOnce {
		s.stores = stores{local: !t.replicated()}
		s.terms, err = s.negotiate(t)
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
		if !fix || !a.fixable() {
			return nil, nil, a.err()
		}
	}
	idArrives, err := s.probe(ctx)
	if err != nil {
		return nil, nil, err
	}
	if !idArrives {
		a.stores.receipts = "" // they would name another query
	}
	s.window, s.memory, s.stores = a.window, a.memory, a.stores
	if fix {
		for _, f := range a.flaws {
			fixes = append(fixes, f.fix)
		}
		fixes = append(fixes, a.stores.fixes...)
	}
	s.terms, err = s.negotiate(t)
	return fixes, slices.Concat(warnings, a.warnings, s.adviseReceipts(), s.adviseQuorum()), err
}

func (s *Sink) mapTo(ctx context.Context, t *table) error {
	if err := s.client.evaluateDefaults(ctx, t); err != nil {
		return err
	}
	t.abilities = s.client.abilities
	m, err := t.mapColumns(s.cfg.Columns)
	if err != nil {
		return err
	}
	for _, to := range m.targets {
		if s.client.version.before(jsonVersion) && to.contains(func(t *dataType) bool { return t.family == documents }) {
			return fmt.Errorf("column %q of table %s has the type JSON, which ClickHouse takes from braid only since 24.10; make it a String, or upgrade", to.name, s.id)
		}
	}
	if s.current != nil && !bytes.Equal(s.current.signature, m.signature) {
		s.cfg.Notify(fmt.Sprintf("table %s was altered; each block is encoded a second time until the pipeline restarts", s.id))
	}
	s.current = m
	return nil
}

// NewEncoder returns an empty encoder.
func (s *Sink) NewEncoder() connectors.Encoder { return newEncoder(s.opened) }

// Zones implements connectors.ZonedSink.
func (s *Sink) Zones() []*time.Location {
	zones := make([]*time.Location, len(s.cfg.Columns))
	for _, to := range s.opened.targets {
		for to.family == arrays {
			to.dataType = to.parts[0]
		}
		zones[to.input] = to.zone
	}
	return zones
}

// Close drops the connections.
func (s *Sink) Close() error { return s.client.close() }
