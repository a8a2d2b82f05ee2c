package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
// a JSON object of these, by all that says what the source reads, so that they never
// change by themselves and no source takes another's.
type inferred struct {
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
	// anew says to infer again what the state folder has, as for a reset.
	anew bool

	mu    sync.Mutex
	known map[string]inferred
	// look is nil once the script has been planned, when all that is needed is known.
	look    func(planner.Source) (inferred, error)
	notices []api.Notice
	// found and forgotten are the keys that the script has added and dropped, and asked
	// has the source's name for each key that planning has needed.
	found     map[string]bool
	forgotten []string
	asked     map[string]string
}

func (e *Engine) newInference(ctx context.Context, stored bool, connections func() *connections) *inference {
	n := &inference{engine: e, connections: connections, stored: stored, found: map[string]bool{}, asked: map[string]string{}}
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
	if err := n.decode(encoded); err != nil {
		return err
	}
	if c := n.engine.peers; c != nil && err == nil {
		return c.readInferred(n.known)
	}
	return err
}

func (n *inference) decode(encoded []byte) error {
	var stored map[string]inferred
	if encoded != nil && json.Unmarshal(encoded, &stored) != nil {
		return fmt.Errorf("%w: the inferred columns", storage.ErrCorrupt)
	}
	maps.Copy(n.known, stored)
	return nil
}

// infer is a planner.Catalog's Infer.
func (n *inference) infer(source planner.Source) (planner.Source, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.load(); err != nil {
		return source, err
	}
	key := n.keyOf(&source)
	n.asked[key] = source.Name
	found, known := n.known[key]
	if !known || (n.anew || slices.Contains(n.forgotten, key)) && !n.found[key] {
		if n.look == nil {
			return source, fmt.Errorf("no columns are stored for %s", source.Name)
		}
		var err error
		if found, err = n.look(source); err != nil {
			return source, err
		}
		n.known[key], n.found[key] = found, true
		n.notices = append(n.notices, api.Notice{Pipeline: source.Name, Text: "inferred the columns (" + columnList(found.Fields) + ")"})
	}
	source.Fields, source.Format.Name = slices.Clone(found.Fields), found.Format
	return source, nil
}

func (n *inference) keyOf(source *planner.Source) string {
	key := []string{stateName(source.Name), source.Format.Name, strconv.FormatBool(source.Format.Debezium)}
	if source.Kafka != nil {
		return fmt.Sprintf("%q", append(key, "topic", stateName(source.Kafka.Connection), source.Kafka.Topic))
	}
	// From the state folder, a file's stays the same when a project is moved as a whole.
	dir, errDir := filepath.Abs(source.File.Dir)
	state, errState := filepath.Abs(n.engine.config.StateDir)
	if dir, _ = filepath.Rel(state, dir); source.File.Dir == "" || strings.HasPrefix(source.File.Dir, sentPrefix) || errDir != nil || errState != nil {
		dir = source.File.Dir
	}
	return fmt.Sprintf("%q", append(key, "file", dir, source.File.Path))
}

// forget drops the columns of those sources that plan needs and gone names.
func (n *inference) forget(plan func(), gone func(name string) bool) {
	clear(n.asked)
	plan()
	for key, name := range n.asked {
		if gone(name) {
			n.forgotten = append(n.forgotten, key)
			delete(n.found, key)
		}
	}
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

// save stores what was found. What was forgotten goes only once the catalog that needed
// it has.
func (n *inference) save(store *storage.Store, forgetting bool) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if c := n.engine.peers; c != nil {
		return c.saveInferred(n, forgetting)
	} else if forgetting && len(n.forgotten) == 0 || !forgetting && len(n.found) == 0 {
		return nil
	} else if forgetting {
		maps.DeleteFunc(n.known, func(key string, _ inferred) bool { return slices.Contains(n.forgotten, key) && !n.found[key] })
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

// Infer finds a source's columns and format as they are now, through a catalog's
// connections, and stores nothing.
func (e *Engine) Infer(ctx context.Context, catalog *planner.Catalog, source planner.Source) (planner.Source, error) {
	return e.newInference(ctx, false, func() *connections { return e.connections(catalog) }).infer(source)
}
