package engine

import (
	"context"
	"fmt"
	"slices"

	"braid/api"
	"braid/column"
	"braid/connectors"
	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/engine/reconcile"
	"braid/engine/status"
	"braid/parser"
	"braid/planner/plan"
)

// Pipelines implements api.Engine.
func (e *Engine) Pipelines(context.Context) ([]api.Pipeline, error) { return e.statuses(), nil }

func (e *Engine) statuses() []api.Pipeline {
	all, c := []api.Pipeline{}, e.reconciler.Catalog()
	for _, o := range c.Pipelines() {
		if i := e.reconciler.Find(o.Name); i != nil {
			all = append(all, e.statusOf(i))
		}
	}
	for _, o := range c.Invalid {
		if o.Kind == parser.PipelineKind {
			all = append(all, o.Status())
		}
	}
	return all
}

// stored finds the instance of one of the catalog's pipelines.
func (e *Engine) stored(name string) (*reconcile.Instance, error) {
	if i := e.reconciler.Find(name); i != nil {
		return i, nil
	} else if o := e.reconciler.Catalog().FindInvalid(parser.PipelineKind, name); o != nil {
		return nil, &api.Error{Kind: api.Invalid, Message: o.Problem(), Hint: o.Advice()}
	}
	return nil, api.Errorf(api.NotFound, "unknown pipeline %q", name)
}

// Pipeline implements api.Engine.
func (e *Engine) Pipeline(_ context.Context, name string) (api.Pipeline, error) {
	c := e.reconciler.Catalog()
	if o := c.FindInvalid(parser.PipelineKind, name); o != nil {
		report := o.Status()
		report.Detail = &api.Detail{SQL: o.SQL + ";", Graph: []api.Node{}}
		return report, nil
	}
	o, i := c.Find(parser.PipelineKind, name), e.reconciler.Find(name)
	if o == nil || i == nil {
		return api.Pipeline{}, api.Errorf(api.NotFound, "unknown pipeline %q", name)
	}
	for {
		// The graph needs the plan that the counts are of, which changes when a state is taken over.
		running, report := i.Monitor.Plan(), e.statusOf(i)
		if running == i.Monitor.Plan() {
			report.Detail = &api.Detail{SQL: o.SQL + ";", Plan: e.withFollowed(i.Plan).String(), Graph: status.Graph(running, &report)}
			return report, nil
		}
	}
}

// Catalog implements api.Engine.
func (e *Engine) Catalog(context.Context) (api.Catalog, error) {
	c := e.reconciler.Catalog()
	listed := api.Catalog{Relations: []api.Relation{}, Pipelines: []string{}}
	for _, connection := range c.Names.Connections() {
		listed.Connections = append(listed.Connections, e.connect(c.Names).Describe(connection))
	}
	for _, o := range c.Objects {
		if o.Kind == parser.PipelineKind {
			listed.Pipelines = append(listed.Pipelines, o.Name)
		} else if catalog.IsRelation(o.Kind) {
			fields, err := c.Names.Columns(o.Syntax.Head().Name)
			if err != nil {
				return listed, clientError(err)
			}
			relation := api.Relation{Name: o.Name, Kind: string(o.Kind), Columns: columnsOf(fields)}
			if source, isSource := c.Names.Source(o.Name); isSource {
				relation.Connection, relation.Reads, relation.PrimaryKey = source.Origin.Connection, source.Origin.Name, source.KeyNames()
				if source.Time.Kind == plan.ColumnTime {
					relation.EventTime = source.Fields[source.Time.Column].Name
				}
			}
			listed.Relations = append(listed.Relations, relation)
		}
	}
	return listed, nil
}

func columnsOf(fields []column.Field) []api.Column {
	columns := make([]api.Column, len(fields))
	for i, field := range fields {
		columns[i] = api.Column{Name: field.Name, Type: field.Type.String()}
	}
	return columns
}

// Topics implements api.Engine.
func (e *Engine) Topics(ctx context.Context, connection string) ([]api.Topic, error) {
	topics, err := e.connect(e.reconciler.Catalog().Names).Topics(ctx, connection)
	return topics, clientError(err)
}

const maxSample = 100

// Sample implements api.Engine.
func (e *Engine) Sample(ctx context.Context, connection, topic string, limit int) ([]api.Record, error) {
	c := e.connect(e.reconciler.Catalog().Names)
	source, err := c.Topic(connection, topic)
	if err != nil {
		return nil, err
	} else if limit < 1 || limit > maxSample {
		return nil, api.Errorf(api.Invalid, "a sample has from 1 to %d records", maxSample)
	}
	ctx, cancel := context.WithTimeout(ctx, connect.ProbeTimeout)
	defer cancel()
	records := []api.Record{}
	err = c.Sample(ctx, source, limit, func(partition int32, record connectors.Record) {
		records = append(records, recordOf(partition, record))
		slices.SortStableFunc(records, func(a, b api.Record) int { return a.Timestamp.Compare(b.Timestamp) })
		records = slices.Delete(records, 0, max(0, len(records)-limit))
	})
	if err != nil {
		return nil, clientError(fmt.Errorf("sampling %q: %w", topic, err))
	}
	return records, nil
}

// Tables implements api.Engine.
func (e *Engine) Tables(ctx context.Context, connection string) ([]api.Table, error) {
	tables, err := e.connect(e.reconciler.Catalog().Names).Tables(ctx, connection)
	return tables, clientError(err)
}
