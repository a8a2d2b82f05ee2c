package engine

import (
	"context"

	"braid/api"
	"braid/connectors"
	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/parser"
)

// fixerOf finds what a FIX TARGET names.
func fixerOf(c *catalog.Catalog, command *parser.Command) (_ connectors.Fixer, connection string, _ error) {
	target, err := c.Names.TableTarget(command.Target)
	if err != nil {
		return nil, "", err
	}
	fixer, ok := target.To.Spec.(connectors.Fixer)
	if !ok {
		return nil, "", command.Target[0].Errorf("braid does not alter %s", target.To.FullName()).Hintf("name a table in ClickHouse")
	}
	return fixer, target.To.Connection, nil
}

// fixTarget lists the statements that a table needs and, unless it is only to explain, runs them.
func (e *Engine) fixTarget(ctx context.Context, c *catalog.Catalog, command *parser.Command) (*listing, error) {
	fixer, connection, err := fixerOf(c, command)
	if err != nil {
		return nil, err
	}
	if command.Explain {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, connect.ProbeTimeout)
		defer cancel()
	}
	fixes, err := fixer.Fix(ctx, e.connect(c.Names).Env(connection), !command.Explain)
	l := newListing("statement", "required BOOLEAN")
	for _, fix := range fixes {
		l.add(fix.SQL, fix.Required)
		if !command.Explain && err == nil {
			e.config.Notify(api.Notice{Text: "ran " + fix.SQL})
		}
	}
	return l, err
}
