package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"braid/api"
	"braid/column"
	"braid/connectors"
	"braid/connectors/file"
	"braid/connectors/format/csv"
	"braid/connectors/format/debezium"
	jsonformat "braid/connectors/format/json"
	"braid/connectors/format/registry"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// inferred is what was found of a source with no column list. The state folder holds
// a JSON object of these by the source's name, so that they never change by themselves.
type inferred struct {
	// From is the topic or file. A source that names another is inferred anew.
	From   string
	Format string
	Fields []column.Field
}

// inference finds the columns of one script's sources.
type inference struct {
	engine *Engine
	// connections follows the script's definitions.
	connections func() *connections
	// stored says whether to go by the state folder.
	stored bool

	mu    sync.Mutex
	known map[string]inferred
	// look is nil once the script has been planned, when all that is needed is known.
	look    func(planner.Source) (inferred, error)
	notices []api.Notice
	changed bool
}

func (e *Engine) newInference(ctx context.Context, stored bool, connections func() *connections) *inference {
	n := &inference{engine: e, connections: connections, stored: stored}
	n.look = func(source planner.Source) (inferred, error) {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		return n.connections().infer(ctx, source)
	}
	return n
}

func (n *inference) load() error {
	if n.known != nil {
		return nil
	}
	n.known = map[string]inferred{}
	if !n.stored {
		return nil
	}
	store, err := n.engine.existingStore()
	if store == nil {
		return err
	}
	encoded, err := store.Inferred()
	if encoded != nil && json.Unmarshal(encoded, &n.known) != nil {
		return fmt.Errorf("%w: the inferred columns", storage.ErrCorrupt)
	}
	return err
}

// infer is a planner.Catalog's Infer.
func (n *inference) infer(source planner.Source) (planner.Source, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.load(); err != nil {
		return source, err
	}
	name, from := strings.ToLower(source.Name), placeOf(&source)
	found, known := n.known[name]
	if !known || found.From != from || source.Format.Name != "" && found.Format != source.Format.Name {
		if n.look == nil {
			return source, fmt.Errorf("no columns are stored for %s", source.Name)
		}
		var err error
		if found, err = n.look(source); err != nil {
			return source, err
		}
		found.From, n.changed = from, true
		n.known[name] = found
		n.notices = append(n.notices, api.Notice{Pipeline: source.Name, Text: "inferred the columns (" + columnList(found.Fields) + ")"})
	}
	source.Fields, source.Format.Name = slices.Clone(found.Fields), found.Format
	return source, nil
}

func placeOf(source *planner.Source) (place string) {
	if source.File != nil {
		place = "file " + source.File.Path
	} else {
		place = "topic " + source.Kafka.Topic + " on " + strings.ToLower(source.Kafka.Connection)
	}
	if source.Format.Debezium {
		place += ", from Debezium"
	}
	return place
}

func columnList(fields []column.Field) string {
	columns := make([]string, len(fields))
	for i, field := range fields {
		columns[i] = parser.QuoteName(field.Name) + " " + field.Type.String()
	}
	return strings.Join(columns, ", ")
}

// finish ends the looking at servers, and returns what to tell the user.
func (n *inference) finish() []api.Notice {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.look = nil
	return n.notices
}

// save stores the columns of the sources that keep says are still defined.
func (n *inference) save(store *storage.Store, keep func(name string) bool) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.load(); err != nil {
		return err
	}
	before := len(n.known)
	if maps.DeleteFunc(n.known, func(name string, _ inferred) bool { return !keep(name) }); !n.changed && len(n.known) == before {
		return nil
	}
	encoded, err := json.Marshal(n.known)
	if err != nil {
		return err
	}
	return store.SaveInferred(encoded)
}

// sampleRecords is how many records, of each partition, inference goes by.
const sampleRecords = 1000

// infer asks the .proto file, the registry or a sample.
func (c *connections) infer(ctx context.Context, source planner.Source) (found inferred, err error) {
	found.Format = source.Format.Name
	switch {
	case source.Format.Proto != nil:
		schema, err := c.compileProto(&source)
		if err == nil {
			found.Fields = schema.Fields()
		}
		return found, err
	case source.Kafka != nil && found.Format != "csv":
		if found, err = c.inferFromRegistry(ctx, &source); err != nil || found.Fields != nil {
			return found, err
		}
	case source.Kafka != nil:
		return found, errors.New("CSV records in Kafka have no header to take the columns from")
	default:
		config, err := c.readFile(&source)
		if err != nil {
			return found, err
		}
		if info, err := os.Stat(config.Path); err == nil && config.Inside == "" && !info.Mode().IsRegular() && !info.IsDir() {
			return found, errors.New("a pipe cannot be sampled, since it can be read only once")
		}
		if found.Format == "csv" {
			config.CSV = &csv.Options{Delimiter: config.CSV.Delimiter, DecimalMark: config.CSV.DecimalMark, Header: config.CSV.Header, Encoding: config.CSV.Encoding}
			found.Fields, err = file.InferCSV(config)
			return found, err
		}
	}

	const maxSampleBytes = 32 << 20
	var samples [][]byte
	size, unframe := 0, registry.NewTranscoder(ctx, nil, "json")
	err = c.sample(ctx, &source, sampleRecords, func(_ int32, record connectors.Record) {
		if text, err := unframe.AppendJSON(nil, record.Value); err == nil && size < maxSampleBytes {
			samples, size = append(samples, slices.Clone(text)), size+len(text)
		}
	})
	if found.Format = "json"; err == nil && source.Format.Debezium {
		found.Fields, err = debezium.Infer(samples)
	} else if err == nil {
		found.Fields, err = jsonformat.Infer(samples)
	}
	return found, err
}

// inferFromRegistry gives no fields where a sample of JSON has to do.
func (c *connections) inferFromRegistry(ctx context.Context, source *planner.Source) (found inferred, err error) {
	found.Format = source.Format.Name
	sampled := cmp.Or(found.Format, "json") == "json"
	client, err := c.registry(source.Kafka.Connection)
	if err == nil && client == nil && !sampled {
		err = errNoRegistry(source)
	}
	if client == nil || err != nil {
		return found, err
	}
	if found.Format == "" {
		found.Format, err = client.FormatOf(ctx, source.Kafka.Topic)
	}
	if err == nil {
		found.Fields, err = client.Fields(ctx, source.Kafka.Topic, source.Format.Debezium)
	}
	if sampled && errors.Is(err, registry.ErrNoSubject) {
		return found, nil
	}
	return found, err
}
