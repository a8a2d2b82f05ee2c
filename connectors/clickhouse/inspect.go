package clickhouse

import (
	"context"
	"errors"
	"time"
)

// Check reports what Open would refuse, and creates and alters nothing.
func Check(ctx context.Context, cfg Config) error {
	c, err := newClient(cfg)
	if err != nil {
		return err
	}
	defer c.conn.Close()
	cfg.Notify = func(string) {}
	s := &Sink{cfg: cfg, client: c, now: time.Now}
	if err := s.meetServer(ctx); err != nil {
		return atStart(err)
	}
	t, err := s.remap(ctx)
	if errors.Is(err, errNoTable) || err == nil && cfg.AtLeastOnce {
		return nil
	} else if err != nil {
		return atStart(err)
	}
	a, err := c.audit(ctx, t, s.current)
	if err == nil && (!cfg.FixTarget || !a.fixable()) {
		err = a.err()
	}
	return atStart(err)
}

// Column is one that an INSERT can fill.
type Column struct{ Database, Table, Name, Type string }

// Columns lists those of the users' tables, in order. It uses only the URL and the
// credentials of cfg.
func Columns(ctx context.Context, cfg Config) ([]Column, error) {
	c, err := newClient(cfg)
	if err != nil {
		return nil, err
	}
	defer c.conn.Close()
	if err := (&Sink{cfg: cfg, client: c}).meetServer(ctx); err != nil {
		return nil, atStart(err)
	}
	columns, err := selectRows[Column](ctx, c, "SELECT database, table, name, type FROM system.columns "+
		"WHERE lower(database) NOT IN ('system', 'information_schema') AND default_kind NOT IN ('MATERIALIZED', 'ALIAS') "+
		"AND (database, table) IN (SELECT database, name FROM system.tables WHERE engine NOT LIKE '%View' AND name NOT LIKE '.inner%') "+
		"ORDER BY database, table, position")
	return columns, atStart(err)
}
