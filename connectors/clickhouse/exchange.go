package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"braid/connectors"
)

// A rebuild's second table takes the place of the first in these steps.
//
//  1. The view of the current rows is narrowed to the columns that both tables have.
//  2. The tables are exchanged, unless the target's name has the second one's UUID already.
//  3. The first table is renamed to the name that it is kept under. A repeat of 2 would undo it, and
//     from here on one that was held up on its way finds no table.
//  4. The view gets the new columns.
//
// Grants, row policies, dictionaries and views go by a table's name, so they hold for the new one.

var _ connectors.Exchanger = TableSpec{}

// These follow a target's name, and are followed by a rebuild's id.
const secondSuffix, keptSuffix = "_braid_new_", "_braid_old_"

// Second implements connectors.Exchanger.
func (s TableSpec) Second(id string) connectors.TargetSpec {
	s.Table += secondSuffix + id
	return s
}

// rebuild is one call's work on a target.
type rebuild struct {
	*Sink
	connectors.Rebuilding
	second connectors.SecondTable
}

func (s TableSpec) rebuild(ctx context.Context, env *connectors.Env, r connectors.Rebuilding, second connectors.SecondTable, step func(*rebuild, context.Context) error) error {
	cfg, err := s.config(env, r.Next)
	if err != nil {
		return err
	}
	return withSink(ctx, cfg, func(ctx context.Context, sink *Sink) error {
		return step(&rebuild{sink, r, second}, ctx)
	})
}

func (r *rebuild) named(name string) tableName { return tableName{r.second.Database, name} }

// onCluster follows the name in a statement that every replica must run.
func (r *rebuild) onCluster() string {
	if !r.second.OnCluster {
		return ""
	}
	return " ON CLUSTER " + literal(r.second.Cluster)
}

func (r *rebuild) run(ctx context.Context, format string, args ...any) error {
	statement := fmt.Sprintf(format, args...)
	if err := r.client.exec(ctx, statement); err != nil {
		return fmt.Errorf("%s: %w", statement, err)
	}
	return nil
}

// find gives nil for a table that does not exist.
func (r *rebuild) find(ctx context.Context, id tableName) (*table, error) {
	t, err := r.client.describe(ctx, id)
	if errors.Is(err, errNoTable) {
		return nil, nil
	}
	return t, err
}

// CreateSecond implements connectors.Exchanger.
func (s TableSpec) CreateSecond(ctx context.Context, env *connectors.Env, r connectors.Rebuilding, second connectors.SecondTable) (identity string, err error) {
	err = s.rebuild(ctx, env, r, second, func(r *rebuild, ctx context.Context) error {
		first, err := r.find(ctx, r.id)
		if err != nil {
			return err
		}
		definition, err := r.secondDefinition(first)
		if err != nil {
			return err
		} else if err := r.run(ctx, "CREATE TABLE IF NOT EXISTS %s%s %s", r.named(second.Name), r.onCluster(), definition); err != nil {
			return err
		}
		made, err := r.client.describe(ctx, r.named(second.Name))
		if err == nil {
			identity = made.UUID
		}
		return err
	})
	return identity, err
}

// AwaitSecond implements connectors.Exchanger.
func (s TableSpec) AwaitSecond(ctx context.Context, env *connectors.Env, second connectors.SecondTable) (rows int64, keepsAll bool, err error) {
	err = s.rebuild(ctx, env, connectors.Rebuilding{}, second, func(r *rebuild, ctx context.Context) error {
		t, err := r.find(ctx, r.named(second.Name))
		if err != nil {
			return err
		} else if t == nil || t.UUID != second.Identity {
			return fmt.Errorf("table %s has been dropped or renamed since the rebuild made it; cancel the rebuild and begin another", r.named(second.Name))
		}
		if second.Cluster != "" {
			if err := r.run(ctx, "SYSTEM SYNC REPLICA ON CLUSTER %s %s LIGHTWEIGHT", literal(second.Cluster), t.id); err != nil {
				return err
			}
		}
		keepsAll = strings.TrimPrefix(t.Engine, "Replicated") == "MergeTree" && !strings.Contains(t.EngineFull, " TTL ")
		rows, err = r.total(ctx, "total_rows", t.id)
		return err
	})
	return rows, keepsAll, err
}

// total reads one of a table's sums in system.tables.
func (r *rebuild) total(ctx context.Context, sum string, id tableName) (int64, error) {
	found, err := selectRows[struct {
		Total int64 `json:",string"`
	}](ctx, r.client, fmt.Sprintf("SELECT toString(ifNull(%s, 0)) AS total FROM system.tables WHERE database = %s AND name = %s", sum, literal(id.database), literal(id.name)))
	if len(found) == 0 {
		return 0, cmp.Or(err, fmt.Errorf("table %s %w", id, errNoTable))
	}
	return found[0].Total, nil
}

// Exchange implements connectors.Exchanger.
func (s TableSpec) Exchange(ctx context.Context, env *connectors.Env, r connectors.Rebuilding, second connectors.SecondTable) error {
	return s.rebuild(ctx, env, r, second, (*rebuild).exchange)
}

func (r *rebuild) exchange(ctx context.Context) error {
	secondID, kept := r.named(r.second.Name), r.named(r.second.Kept)
	for {
		if err := r.awaitQueue(ctx); err != nil {
			return err
		}
		var found [3]*table
		for i, id := range []tableName{r.id, secondID, kept} {
			t, err := r.find(ctx, id)
			if err != nil {
				return err
			}
			found[i] = t
		}
		at := slices.IndexFunc(found[:], func(t *table) bool { return t != nil && t.UUID == r.second.Identity })
		err := r.checkReplicasAgree(ctx, at == 0)
		switch {
		case err != nil:
		case at < 0:
			err = fmt.Errorf("table %s, which the rebuild has filled, %w", secondID, errNoTable)
		case at > 0 && found[0] == nil:
			err = r.run(ctx, "RENAME TABLE %s TO %s%s", found[at].id, r.id, r.onCluster())
		case at > 0:
			err = r.narrowView(ctx, found[0], found[at])
			if err == nil {
				err = r.run(ctx, "EXCHANGE TABLES %s AND %s%s", r.id, found[at].id, r.onCluster())
			}
		case found[1] != nil:
			err = r.run(ctx, "RENAME TABLE %s TO %s%s", secondID, kept, r.onCluster())
		default:
			if err := r.renewView(ctx); err != nil {
				return err
			}
			return r.drop(ctx, r.secondView())
		}
		if err != nil {
			return err
		}
	}
}

// awaitQueue returns once every replica has run the statements of earlier attempts, which
// they take in order from a queue in Keeper, whether or not anybody still waits for them.
func (r *rebuild) awaitQueue(ctx context.Context) error {
	if !r.second.OnCluster {
		return nil
	}
	return r.drop(ctx, r.second.Kept+"_none")
}

func (r *rebuild) checkReplicasAgree(ctx context.Context, exchanged bool) error {
	if !r.second.OnCluster {
		return nil
	}
	copies, err := catalog{r.client, r.second.Cluster}.outlines(ctx, r.id)
	if slices.ContainsFunc(copies, func(t *table) bool { return (t.UUID == r.second.Identity) != exchanged }) {
		return connectors.Retryable(fmt.Errorf("only some replicas have exchanged table %s; where its UUID is not %s, run: EXCHANGE TABLES %[1]s AND %[3]s",
			r.id, r.second.Identity, r.named(r.second.Name)))
	}
	return err
}

// ownView gives the view of the current rows, or nil if braid has made none.
func (r *rebuild) ownView(ctx context.Context) (*table, error) {
	name := r.cfg.Table + currentSuffix
	if r.cfg.Changes != nil {
		name = r.cfg.Changes.View
	}
	view, err := r.find(ctx, r.named(name))
	if view == nil || view.Comment != viewComment {
		return nil, err
	}
	return view, nil
}

// narrowView is step 1. ClickHouse fixes a view's columns when it is created, and fails
// every query of one whose table lacks any.
func (r *rebuild) narrowView(ctx context.Context, first, second *table) error {
	view, err := r.ownView(ctx)
	if view == nil || r.Next.Sides != nil {
		return err
	}
	var same, cast []string
	for _, c := range view.columns {
		switch at := slices.IndexFunc(second.columns, func(other tableColumn) bool { return other.Name == c.Name }); {
		case at < 0:
		case second.columns[at].Type == c.Type:
			same = append(same, identifier(c.Name))
		default:
			cast = append(cast, fmt.Sprintf("accurateCastOrDefault(%s, %s) AS %[1]s", identifier(c.Name), literal(second.columns[at].Type)))
		}
	}
	if len(same) == len(view.columns) && first.Engine == second.Engine {
		return nil
	}
	narrow := func(columns []string) error {
		if len(columns) == 0 {
			columns = []string{"1"}
		}
		// Unlike the word FINAL, the setting suits a table of either engine.
		return r.replaceView(ctx, view.id, "_a", fmt.Sprintf("SELECT %s FROM %s SETTINGS final = 1", strings.Join(columns, ", "), r.id))
	}
	if err := narrow(slices.Concat(same, cast)); err == nil || cast == nil || errors.Is(err, connectors.ErrRetryable) {
		return err
	}
	return narrow(same) // not every type can be cast to every other
}

// renewView is step 4.
func (r *rebuild) renewView(ctx context.Context) error {
	view, err := r.ownView(ctx)
	switch {
	case err != nil || view == nil && r.cfg.Changes == nil:
		return err
	case view == nil:
		return r.createViewIfMissing(ctx, r.viewName(), r.viewQuery())
	case r.cfg.Changes == nil:
		return r.replaceView(ctx, view.id, "_b", "SELECT * FROM "+r.id.String())
	}
	return r.replaceView(ctx, view.id, "_b", r.viewQuery())
}

func (r *rebuild) createViewIfMissing(ctx context.Context, id tableName, query string) error {
	return r.run(ctx, "CREATE VIEW IF NOT EXISTS %s%s AS (%s) COMMENT %s", id, r.onCluster(), query, literal(viewComment))
}

// replaceView leaves the old view under a spare name, since a query that has found it fails if it is dropped.
func (r *rebuild) replaceView(ctx context.Context, view tableName, spareSuffix, query string) error {
	spare := r.named(r.second.Kept + spareSuffix)
	if err := r.run(ctx, "CREATE OR REPLACE VIEW %s%s AS (%s) COMMENT %s", spare, r.onCluster(), query, literal(viewComment)); err != nil {
		return err
	} else if err := r.createViewIfMissing(ctx, view, query); err != nil { // some replicas may lack it
		return err
	}
	return r.run(ctx, "EXCHANGE TABLES %s AND %s%s", view, spare, r.onCluster())
}

// DropSecond implements connectors.Exchanger.
func (s TableSpec) DropSecond(ctx context.Context, env *connectors.Env, second connectors.SecondTable) error {
	return s.rebuild(ctx, env, connectors.Rebuilding{}, second, func(r *rebuild, ctx context.Context) error {
		return r.drop(ctx, second.Kept+"_a", second.Kept+"_b", r.secondView(), second.Name, second.Kept)
	})
}

// secondView names the one that the second table's own sink makes, if its result changes.
func (r *rebuild) secondView() string {
	if name, ofSides := strings.CutSuffix(r.second.Name, sidesSuffix); ofSides {
		return name
	}
	return r.second.Name + currentSuffix
}

func (r *rebuild) drop(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := r.run(ctx, "DROP TABLE IF EXISTS %s%s", r.named(name), r.onCluster()); err != nil {
			return err
		}
	}
	return nil
}
