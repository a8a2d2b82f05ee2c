package repl

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"braid/parser"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestHistoryKeepsStatementsButNoPassword(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	must(t, os.WriteFile(path, nil, 0o644))
	var first, second history
	must(t, first.load(path))
	for _, text := range []string{"SELECT 'a\nb' -- password = 'x'\n\tFROM t", "x (password = 'x')", "SHOW VIEWS", "SHOW  VIEWS"} {
		must(t, first.add(parser.Piece{Text: text, End: ";"}))
	}
	must(t, second.load(path))
	same(t, len(first.entries), 3)
	same(t, second.entries, []string{toStandIns("SELECT 'a\nb' FROM t;"), "SHOW VIEWS;"})
	same(t, []int{second.find("s", 2), second.find("s", 1), second.find("views", 1)}, []int{1, 0, -1})
	info, err := os.Stat(path)
	must(t, err)
	same(t, info.Mode().Perm(), 0o600)
}

func TestHistoryIsTrimmed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "history")
	var first, second history
	must(t, first.load(path))
	for i := range 2*maxHistory + 1 {
		must(t, first.add(parser.Piece{Text: fmt.Sprintf("%04d", i), End: ";"}))
	}
	must(t, second.load(path))
	same(t, second.entries, first.entries)
	info, err := os.Stat(path)
	must(t, err)
	same(t, info.Size(), int64(maxHistory*len("0000;\n")))
}

func TestHistoryPath(t *testing.T) {
	t.Setenv("BRAID_HISTORY", "mine")
	same(t, HistoryPath(), "mine")
	must(t, os.Unsetenv("BRAID_HISTORY"))
	t.Setenv("XDG_STATE_HOME", "/state")
	same(t, HistoryPath(), "/state/braid/history")
}
