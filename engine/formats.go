package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format"
	"braid/connectors/format/csv"
	"braid/connectors/format/debezium"
	jsonformat "braid/connectors/format/json"
	"braid/connectors/format/protobuf"
	"braid/connectors/format/registry"
	"braid/exec"
	"braid/planner"
)

// openFormat returns what makes a source's decoders. Every format becomes JSON text
// first, so that paths, conversions and envelopes are the same in all of them.
func (c *connections) openFormat(ctx context.Context, source *planner.Source) (func() connectors.Decoder, error) {
	newTranscoder, err := c.openTranscoders(ctx, source)
	if err != nil {
		return nil, err
	}
	fields := decodedFields(source)
	return func() connectors.Decoder {
		var decoder connectors.Decoder = jsonformat.NewDecoder(fields)
		if source.Format.Debezium {
			decoder = debezium.NewDecoder(fields, source.Format.SkipTruncates)
		}
		if newTranscoder != nil {
			decoder = format.Over(newTranscoder(), decoder)
		}
		return decoder
	}, nil
}

func decodedFields(source *planner.Source) (fields []column.Field) {
	for _, i := range exec.DecodedFields(source) {
		fields = append(fields, source.Fields[i])
	}
	return fields
}

// openTranscoders gives nil where the records are JSON already, as a file's always are.
func (c *connections) openTranscoders(ctx context.Context, source *planner.Source) (func() format.Transcoder, error) {
	name := source.Format.Name
	switch {
	case source.Kafka == nil:
		return nil, nil
	case name == "csv":
		return func() format.Transcoder { return csv.NewTranscoder(*csvOptions(source)) }, nil
	case source.Format.Proto != nil:
		schema, err := c.compileProto(source)
		if err != nil {
			return nil, err
		}
		return schema.NewTranscoder, nil
	}
	client, err := c.registry(source.Kafka.Connection)
	if err == nil && client == nil && name != "json" {
		err = errNoRegistry(source)
	}
	return func() format.Transcoder { return registry.NewTranscoder(ctx, client, name) }, err
}

// checkRegistry makes one request of a connection's registry, if it has one.
func (c *connections) checkRegistry(ctx context.Context, connection string) error {
	client, err := c.registry(connection)
	if client == nil || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := client.FormatOf(ctx, "braid-validation"); !errors.Is(err, registry.ErrNoSubject) {
		return err
	}
	return nil
}

func errNoRegistry(source *planner.Source) error {
	return connectors.Misconfigured(fmt.Errorf("format = '%s' needs a schema registry: pass --schema-registry URL, or give the connection %s the option schema_registry",
		source.Format.Name, source.Kafka.Connection))
}

// csvOptions gives nil for another format.
func csvOptions(source *planner.Source) *csv.Options {
	f := source.Format
	if f.Name != "csv" {
		return nil
	}
	return &csv.Options{Fields: f.Columns, Delimiter: f.Delimiter, DecimalMark: f.DecimalMark, Header: f.Header, Encoding: f.Encoding}
}

func (c *connections) compileProto(source *planner.Source) (*protobuf.Schema, error) {
	path, inside, err := c.locate(source.Format.Proto)
	if err != nil {
		return nil, err
	}
	// Imports start at the file's own folder.
	open := func(name string) (io.ReadCloser, error) {
		if name = filepath.Join(filepath.Dir(path), name); inside != "" {
			return os.OpenInRoot(inside, name)
		}
		return os.Open(name)
	}
	schema, err := protobuf.Compile(open, filepath.Base(path), source.Format.Message)
	if err != nil && !errors.Is(err, connectors.ErrMisconfigured) {
		err = connectors.Misconfigured(err)
	}
	return schema, err
}
