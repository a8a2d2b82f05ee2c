package formats

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format"
	"braid/connectors/format/debezium"
	"braid/connectors/format/direct"
	"braid/connectors/format/keyed"
	"braid/connectors/format/logged"
	"braid/connectors/format/protobuf"
	"braid/connectors/format/registry"
)

// Registered is a connectors.SourceSpec whose connection may have a schema registry.
type Registered interface {
	// Registry gives nil for a connection that has none.
	Registry(*connectors.Env) (*registry.Client, error)
}

// NoRegistry is the error for an option whose value needs the registry that a connection lacks.
func NoRegistry(option, value, connection string) error {
	return connectors.Misconfigured(fmt.Errorf("%s = '%s' needs a schema registry: pass --schema-registry URL, or give the connection %s the option schema_registry",
		option, value, connection))
}

// Decoders returns what makes a source's decoders. Paths, conversions and envelopes
// are JSON's in every format.
func (s *Source) Decoders(ctx context.Context) (func() connectors.Decoder, error) {
	t := Of(s.Format.Name)
	var newTranscoder func() format.Transcoder
	if s.Origin.Encoded || t.Whole || t.Batched {
		var err error
		newTranscoder, err = t.transcoders(ctx, s)
		if err != nil {
			return nil, err
		}
	}
	newKeys, err := s.keyTranscoders(ctx, t)
	if err != nil {
		return nil, err
	}
	newPlain := func(fields []column.Field) connectors.Decoder { return debezium.NewPlainDecoder(fields) }
	newValues := func(fields []column.Field, primaryKey []int) (decoder connectors.Decoder) {
		var table *debezium.Flattened
		switch {
		case s.Format.Debezium:
			decoder = debezium.NewDecoder(fields, primaryKey)
		case s.Table:
			table = debezium.NewFlattened(fields, primaryKey, newPlain)
			decoder = table
		case t.Plain:
			decoder = newPlain(fields)
		default:
			decoder = debezium.NewFlattenedStream(fields, newPlain)
		}
		if newTranscoder == nil {
			return decoder
		}
		transcoder := newTranscoder()
		if reader, ok := transcoder.(direct.Reader); ok && t.Schemas && !s.Format.Debezium {
			return format.OverWith(direct.NewShortcut(reader, fields, table), transcoder, decoder)
		}
		return format.Over(transcoder, decoder)
	}
	return func() connectors.Decoder {
		if !s.WholeRecords {
			return newValues(s.Fields, nil)
		}
		whole := keyed.NewDecoder(keyed.Config{
			Fields: s.Fields, Table: s.Table, PrimaryKey: slices.Clone(s.PrimaryKey), Debezium: s.Format.Debezium,
			KeyFormat: s.Format.Key, NewValues: newValues, Keys: newKeys(),
		})
		if s.Origin.Logged {
			return logged.NewDecoder(s.Fields, s.PrimaryKey, whole)
		}
		return whole
	}, nil
}

// registry gives nil where the source has none, and fails if the value of an option needs one.
func (s *Source) registry(option, value string) (client *registry.Client, err error) {
	if spec, ok := s.Origin.Spec.(Registered); ok {
		client, err = spec.Registry(s.Env)
	}
	if err == nil && client == nil && Of(value).Schemas {
		err = NoRegistry(option, value, s.Origin.Connection)
	}
	return client, err
}

// keyTranscoders returns what makes the readers of keys that have a registry's framing.
func (s *Source) keyTranscoders(ctx context.Context, t *Type) (_ func() format.Framed, err error) {
	var client *registry.Client
	if s.Origin.Keyed && s.Keys {
		client, err = s.registry("key_format", s.Format.Key)
	}
	// As JSON, a key is read by its schema where there is a registry, and is rejected otherwise.
	name := JSON
	if client != nil && t.Schemas {
		name = t.Name
	}
	return func() format.Framed { return registry.NewTranscoder(ctx, client, name) }, err
}

func framedTranscoders(ctx context.Context, s *Source) (func() format.Transcoder, error) {
	client, err := s.registry("format", s.Format.Name)
	return func() format.Transcoder {
		return registry.NewWatchedTranscoder(ctx, client, s.Format, s.Watch)
	}, err
}

func protoTranscoders(ctx context.Context, s *Source) (func() format.Transcoder, error) {
	if s.Format.Proto == nil {
		return framedTranscoders(ctx, s)
	}
	schema, err := s.compileProto()
	if err != nil {
		return nil, err
	}
	return schema.NewTranscoder, nil
}

func (s *Source) compileProto() (*protobuf.Schema, error) {
	path, inside, err := s.Env.Locate(*s.Format.Proto)
	if err != nil {
		return nil, err
	}
	folder, err := connectors.OpenFolder(path, inside)
	if err != nil {
		return nil, connectors.Misconfigured(err)
	}
	defer folder.Close()
	// Imports start at the file's own folder.
	open := func(name string) (io.ReadCloser, error) { return folder.Open(filepath.Join(filepath.Dir(path), name)) }
	schema, err := protobuf.Compile(open, filepath.Base(path), s.Format.Message)
	if err != nil && !errors.Is(err, connectors.ErrMisconfigured) {
		err = connectors.Misconfigured(err)
	}
	return schema, err
}

// DeclaredFields gives the columns of a schema that the format's options name, or nil if they name none.
func (s *Source) DeclaredFields() ([]column.Field, error) {
	if s.Format.Proto == nil {
		return nil, nil
	}
	schema, err := s.compileProto()
	if err != nil {
		return nil, err
	}
	return schema.Fields(), nil
}

// InferSample gives the format and the columns of the records that sample visits.
func (s *Source) InferSample(ctx context.Context, sample func(visit func(record []byte)) error) (name string, fields []column.Field, _ error) {
	const maxSampleBytes = 32 << 20
	var samples [][]byte
	var signals signalSample
	size, unframe := 0, registry.NewTranscoder(ctx, nil, JSON)
	err := sample(func(record []byte) {
		// With no format, only Protobuf is taken for OTLP. Its JSON is JSON like any other.
		if s.Format.Name == OTLP || s.Format.Name == "" && bytes.HasPrefix(record, []byte("\n")) && !column.ValidJSON(record) {
			signals.add(record)
		} else if text, err := unframe.AppendJSON(nil, record); err == nil && size < maxSampleBytes {
			samples, size = append(samples, slices.Clone(text)), size+len(text)
		}
	})
	switch {
	case err != nil:
	case s.Format.Debezium:
		fields, err = debezium.Infer(samples)
	case s.Format.Name == OTLP || len(samples) == 0 && (signals.logs || signals.traces):
		fields, err = signals.fields()
		return OTLP, fields, err
	default:
		fields, err = debezium.InferPlain(samples)
	}
	return JSON, fields, err
}
