package stdout

import (
	"errors"
	"io"
	"strings"
	"testing"

	"braid/column"
	"braid/connectors"
)

var fields = []column.Field{{Name: "z", Type: column.Of(column.Int64)}, {Name: "a \"b\"\x1b", Type: column.Of(column.String)}}

// threeRows has a last column that is not of the result.
func threeRows() *column.Batch {
	rows := column.NewBatch(append(column.Types(fields), column.Of(column.Int64)))
	for i := range int64(3) {
		rows.Columns[0].AppendWord(i)
		rows.Columns[2].AppendWord(99)
	}
	rows.Columns[1].AppendBytes([]byte("first"))
	rows.Columns[1].AppendBytes([]byte("two\nlines"))
	rows.Columns[1].AppendNull()
	rows.Rows = 3
	return rows
}

// send delivers the last two rows as one block.
func send(t *testing.T, sink connectors.Sink) (connectors.Block, error) {
	t.Helper()
	e := sink.NewEncoder()
	for row := 1; row < 3; row++ {
		e.Append(threeRows(), row, row+1, func(_ int, reason error) { t.Error(reason) })
	}
	rows, size := e.Rows(), e.Size()
	sealed, err := e.Seal([]byte("kept"))
	data, kept := strings.CutPrefix(string(sealed), "kept")
	if err != nil || !kept || rows != 2 || size != len(data) || e.Rows() != 0 || e.Size() != 0 {
		t.Fatalf("sealed %d rows of %d bytes into %q, leaving %d: %v", rows, size, sealed, e.Rows(), err)
	}
	block := connectors.Block{Rows: rows, Data: []byte(data)}
	return block, errors.Join(sink.Deliver(t.Context(), block), sink.Close())
}

func TestWritesAnObjectALine(t *testing.T) {
	var out strings.Builder
	want := `{"z":1,"a \"b\"\u001b":"two\nlines"}` + "\n" + `{"z":2,"a \"b\"\u001b":null}` + "\n"
	if _, err := send(t, New(&out, fields)); err != nil || out.String() != want {
		t.Fatalf("wrote %s, %v; want %s", out.String(), err, want)
	}
}

func TestFailedWriteIsFatal(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	if _, err := send(t, New(w, fields)); !errors.Is(err, io.ErrClosedPipe) || errors.Is(err, connectors.ErrRetryable) {
		t.Fatalf("got %v", err)
	}
}

func TestDiscardSealsEmptyBlocks(t *testing.T) {
	if block, err := send(t, Discard()); err != nil || len(block.Data) > 0 {
		t.Fatalf("got %q, %v", block.Data, err)
	}
}

func TestEncoderDoesNotAllocate(t *testing.T) {
	e, rows, block := New(io.Discard, fields).NewEncoder(), threeRows(), []byte(nil)
	if n := testing.AllocsPerRun(5, func() {
		e.Append(rows, 0, rows.Rows, nil)
		block, _ = e.Seal(block[:0])
	}); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}
