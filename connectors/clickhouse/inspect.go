package clickhouse

import (
	"context"
	"errors"
)

// Check reports what Open would refuse, and creates and alters nothing that lasts.
func Check(ctx context.Context, cfg Config) error {
	cfg.Notify = nil
	s, err := newSink(cfg)
	if err != nil {
		return err
	}
	defer s.Close()
	return s.onEveryHost(ctx, s.check)
}

func (s *Sink) check(ctx context.Context) error {
	if err := s.meetServer(ctx); err != nil {
		return err
	}
	t, err := s.remap(ctx)
	if errors.Is(err, errNoTable) {
		return s.rehearseCreate(ctx)
	} else if err != nil || s.cfg.AtLeastOnce {
		return err
	}
	a, err := s.audit(ctx, t)
	if err == nil && (!s.cfg.FixTarget || !a.fixable()) {
		err = a.err()
	}
	return err
}

// Column is one that an INSERT can fill.
type Column struct{ Database, Table, Name, Type string }

// Columns lists those of the users' tables, in order. It uses only the URL and the
// credentials of cfg.
func Columns(ctx context.Context, cfg Config) (columns []Column, err error) {
	s, err := newSink(cfg)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	err = s.client.onAnyHost(ctx, func(ctx context.Context) error {
		if err := s.meetServer(ctx); err != nil {
			return err
		}
		columns, err = selectRows[Column](ctx, s.client, "SELECT database, table, name, type FROM system.columns "+
			"WHERE lower(database) NOT IN ('system', 'information_schema') AND default_kind NOT IN ('MATERIALIZED', 'ALIAS') "+
			"AND (database, table) IN (SELECT database, name FROM system.tables WHERE engine NOT LIKE '%View' AND name NOT LIKE '.inner%') "+
			"ORDER BY database, table, position")
		return err
	})
	return columns, err
}
