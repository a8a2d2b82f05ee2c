package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"braid/connectors"
)

// Fix implements connectors.Fixer.
func (s TableSpec) Fix(ctx context.Context, env *connectors.Env, apply bool) (all []connectors.Fix, _ error) {
	sink, err := s.unopened(env, connectors.Writing{})
	if err != nil {
		return nil, err
	}
	defer sink.Close()
	err = sink.onEveryHost(ctx, func(ctx context.Context) error {
		if err := sink.checkServer(ctx); err != nil {
			return err
		}
		statements, _, err := sink.survey(ctx, true)
		if errors.Is(err, errNoTable) {
			return fmt.Errorf("there is no table %s", sink.id)
		}
		for _, sql := range statements {
			if fix := (connectors.Fix{SQL: sql, Required: !slices.Contains(sink.stores.fixes, sql)}); !slices.Contains(all, fix) {
				all = append(all, fix)
			}
			if apply {
				if err := sink.client.exec(ctx, sql); err != nil {
					return fmt.Errorf("%s: %w", sql, err)
				}
			}
		}
		return err
	})
	return all, err
}

// Rehearse implements connectors.Rehearser.
func (s TableSpec) Rehearse(ctx context.Context, env *connectors.Env, w connectors.Writing) (connectors.Rehearsal, error) {
	sink, err := s.unopened(env, w)
	if err != nil {
		return nil, err
	}
	defer sink.Close() // Its encoders need no connection.
	err = sink.onEveryHost(ctx, func(ctx context.Context) error {
		_, err := sink.preview(ctx)
		return err
	})
	if sink.current == nil {
		return nil, err
	}
	sink.opened = sink.current
	return sink, err
}

// unopened gives a sink that only looks at its table.
func (s TableSpec) unopened(env *connectors.Env, w connectors.Writing) (*Sink, error) {
	cfg, err := s.config(env, w)
	if err != nil {
		return nil, err
	}
	sink, err := newSink(cfg)
	if err == nil {
		sink.previews = true
	}
	return sink, err
}
