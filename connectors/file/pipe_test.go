//go:build unix

package file

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"braid/connectors"
)

func TestPipe(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	s := start(t, path, nil)
	if chunk := poll(t, s); chunk.Supply != connectors.Drained || chunk.CaughtUp {
		t.Fatalf("with no writer: %+v", chunk)
	}

	w, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	send := func(text string) {
		if _, err := w.WriteString(text); err != nil {
			t.Fatal(err)
		}
	}
	send("a\nb")
	chunk := poll(t, s)
	for len(chunk.Records) == 0 {
		chunk = poll(t, s)
	}
	if len(chunk.Records) != 1 || string(chunk.Records[0].Value) != "a" {
		t.Fatalf("while the writer is open: %+v", chunk)
	}

	send("c\nd")
	w.Close()
	lines, next := drain(t, s)
	if !slices.Equal(lines, []string{"2:bc", "3:d"}) {
		t.Fatalf("got %q", lines)
	}
	expectRefusal(t, path, next, "cannot be resumed")
}

func TestOversizedRowsInAPipe(t *testing.T) {
	piped := func(content string) Config {
		path := filepath.Join(t.TempDir(), "pipe")
		if err := syscall.Mkfifo(path, 0o600); err != nil {
			t.Fatal(err)
		}
		go func() { _ = os.WriteFile(path, []byte(content), 0o600) }() // the reader shows what came of it
		return Config{Path: path, CSV: names}
	}
	start := "name\n\"" + filler(maxRowSize+2*readSize)
	got, _ := outline(t, startWith(t, piped(start+"\"\nz\n"), nil), 3*maxRowSize)
	if want := []string{`2:"xxxxxxxxxxx:the row is longer than 16 MiB, and ends at line 18434`, `18435:{"name":"z"}`}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	expectFailure(t, piped(start), "line 2: a quote opens a value, and none closes it; the rows after it have been taken for that value, and a pipe cannot be read again")
	expectFailure(t, piped(start+filler(longestQuoted)), "line 2: a quote opens a value that runs past 64 MiB")
}
