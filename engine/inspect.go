package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"braid/api"
	"braid/column"
	"braid/connectors"
	"braid/connectors/clickhouse"
	"braid/connectors/kafka"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// Pipelines implements api.Engine.
func (e *Engine) Pipelines(context.Context) ([]api.Pipeline, error) { return e.statuses(), nil }

func (e *Engine) statuses() []api.Pipeline {
	all, c := []api.Pipeline{}, e.current()
	for _, o := range c.objects {
		if o.Kind != parser.PipelineKind {
			continue
		}
		if s := e.find(o.Name); s != nil {
			all = append(all, s.monitor.status())
		}
	}
	for _, u := range c.unplanned {
		if u.Kind == parser.PipelineKind {
			all = append(all, u.status())
		}
	}
	return all
}

func (e *Engine) stored(name string) (*supervised, error) {
	if s := e.find(name); s != nil {
		return s, nil
	} else if u := e.unplannedPipeline(name); u != nil {
		return nil, &api.Error{Kind: api.Invalid, Message: u.problem(), Hint: u.advice()}
	}
	return nil, api.Errorf(api.NotFound, "unknown pipeline %q", name)
}

// Pipeline implements api.Engine.
func (e *Engine) Pipeline(_ context.Context, name string) (api.Pipeline, error) {
	if u := e.unplannedPipeline(name); u != nil {
		status := u.status()
		status.Detail = &api.Detail{SQL: u.SQL + ";", Graph: []api.Node{}}
		return status, nil
	}
	s, err := e.stored(name)
	if err != nil {
		return api.Pipeline{}, err
	}
	status := s.monitor.status()
	status.Detail = &api.Detail{SQL: s.sql + ";", Plan: s.plan.String(), Graph: graphOf(s.plan, &status)}
	return status, nil
}

// These bound a reply about dead letters.
const (
	maxDeadLetters  = 1000
	maxLetterLength = 16 << 10
)

// DeadLetters implements api.Engine.
func (e *Engine) DeadLetters(ctx context.Context, name string, limit int) ([]api.DeadLetter, error) {
	s, err := e.stored(name)
	if err != nil {
		return nil, err
	} else if limit < 0 || limit > maxDeadLetters {
		return nil, api.Errorf(api.Invalid, "at most %d dead letters can be listed at once", maxDeadLetters)
	}
	if e.peers != nil {
		letters, err := e.peers.newestLetters(ctx, name, limit)
		return letters, clientError(err)
	}
	letters, state := []api.DeadLetter{}, s.monitor.watched()
	e.mu.Lock() // keeps the store open
	defer e.mu.Unlock()
	if state == nil || e.store == nil {
		return letters, nil
	}
	err = state.Letters().Newest(func(stored storage.DeadLetter) error {
		if len(letters) == limit {
			return storage.ErrStopScan
		}
		letters = append(letters, letterOf(stored))
		return nil
	})
	return letters, clientError(err)
}

func letterOf(stored storage.DeadLetter) api.DeadLetter {
	if stored.Record == nil {
		stored.Record = stored.Key // a tombstone has nothing else
	}
	letter := api.DeadLetter{
		Time: stored.Time, Source: stored.Source, Partition: stored.Partition, Offset: stored.Offset, Reason: stored.Reason,
		Row: string(head(stored.Row, maxLetterLength)), Truncated: max(len(stored.Record), len(stored.Row)) > maxLetterLength,
	}
	if record := head(stored.Record, maxLetterLength); utf8.Valid(record) {
		letter.Record = string(record)
	} else {
		letter.RecordBase64 = slices.Clone(record)
	}
	return letter
}

// head cuts a long record where a character starts.
func head(record []byte, length int) []byte {
	end := min(len(record), length)
	for end < len(record) && end > length-utf8.UTFMax && !utf8.RuneStart(record[end]) {
		end--
	}
	return record[:end]
}

// Catalog implements api.Engine.
func (e *Engine) Catalog(context.Context) (api.Catalog, error) {
	c := e.current()
	listed := api.Catalog{Relations: []api.Relation{}, Pipelines: []string{}}
	for _, connection := range c.names.Connections() {
		listed.Connections = append(listed.Connections, e.connectionOf(connection))
	}
	for _, o := range c.objects {
		if o.Kind == parser.PipelineKind {
			listed.Pipelines = append(listed.Pipelines, o.Name)
		} else if isRelation(o.Kind) {
			fields, err := c.names.Columns(o.definition.Head().Name)
			if err != nil {
				return listed, clientError(err)
			}
			listed.Relations = append(listed.Relations, api.Relation{Name: o.Name, Kind: string(o.Kind), Columns: columnsOf(fields)})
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

// connectionOf gives a connection's address without anything that could be a password.
func (e *Engine) connectionOf(connection planner.Connection) api.Connection {
	brokers, address := connection.Brokers, connection.URL
	if connection.Default {
		brokers, address = e.config.Kafka, e.config.ClickHouse
	}
	shown := api.Connection{Name: connection.Name, System: string(connection.System), Address: strings.Join(brokers, ",")}
	if connection.System == planner.ClickHouseSystem {
		shown.Address = clickhouse.Address(address)
	}
	return shown
}

func checkConnection(c *catalog, name string, system planner.System) error {
	if connection, _ := c.names.Connection(name); connection.System != system {
		return api.Errorf(api.NotFound, "there is no %s connection %q", system, name)
	}
	return nil
}

// Topics implements api.Engine.
func (e *Engine) Topics(ctx context.Context, connection string) ([]api.Topic, error) {
	topics, err := e.topics(ctx, e.current(), connection)
	return topics, clientError(err)
}

func (e *Engine) topics(ctx context.Context, c *catalog, connection string) ([]api.Topic, error) {
	connection = cmp.Or(connection, string(planner.KafkaSystem))
	if err := checkConnection(c, connection, planner.KafkaSystem); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	brokers, security, err := e.connections(c.names).kafka(connection)
	if err != nil {
		return nil, err
	}
	found, err := kafka.Topics(ctx, brokers, security)
	topics := make([]api.Topic, len(found))
	for i, topic := range found {
		topics[i] = api.Topic(topic)
	}
	return topics, err
}

const maxSample = 100

// Sample implements api.Engine.
func (e *Engine) Sample(ctx context.Context, connection, topic string, limit int) ([]api.Record, error) {
	c := e.current()
	if err := checkConnection(c, connection, planner.KafkaSystem); err != nil {
		return nil, err
	} else if limit < 1 || limit > maxSample {
		return nil, api.Errorf(api.Invalid, "a sample has from 1 to %d records", maxSample)
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	records := []api.Record{}
	source := &planner.Source{Kafka: &planner.KafkaSource{Connection: connection, Topic: topic}}
	err := e.connections(c.names).sample(ctx, source, limit, func(partition int32, record connectors.Record) {
		records = append(records, recordOf(partition, record))
		slices.SortStableFunc(records, func(a, b api.Record) int { return a.Timestamp.Compare(b.Timestamp) })
		records = slices.Delete(records, 0, max(0, len(records)-limit))
	})
	if err != nil {
		return nil, clientError(fmt.Errorf("sampling %q: %w", topic, err))
	}
	return records, nil
}

// poll waits for a source's next chunks, or for ctx to end.
func poll(ctx context.Context, source connectors.Source, wake signal, complain func(error)) ([]connectors.Chunk, error) {
	for {
		chunks, err := source.Poll()
		if errors.Is(err, connectors.ErrRetryable) {
			complain(err)
		} else if err != nil || len(chunks) > 0 {
			return chunks, err
		}
		select {
		case <-wake:
		case <-ctx.Done():
			return nil, nil
		}
	}
}

// Tables implements api.Engine.
func (e *Engine) Tables(ctx context.Context, connection string) ([]api.Table, error) {
	tables, err := e.tables(ctx, e.current(), connection)
	return tables, clientError(err)
}

func (e *Engine) tables(ctx context.Context, c *catalog, connection string) ([]api.Table, error) {
	if err := checkConnection(c, connection, planner.ClickHouseSystem); err != nil {
		return nil, err
	}
	config, err := e.connections(c.names).clickHouse(connection)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	columns, err := clickhouse.Columns(ctx, config)
	tables := []api.Table{}
	for _, c := range columns {
		if last := len(tables) - 1; last < 0 || tables[last].Database != c.Database || tables[last].Name != c.Table {
			tables = append(tables, api.Table{Database: c.Database, Name: c.Table})
		}
		table := &tables[len(tables)-1]
		table.Columns = append(table.Columns, api.Column{Name: c.Name, Type: c.Type})
	}
	return tables, err
}
