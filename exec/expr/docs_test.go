package expr

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"braid/planner"
)

var update = flag.Bool("update", false, "rewrite docs/functions.md and the answers in testdata")

func checkGolden(t *testing.T, path, old, now string) {
	t.Helper()
	if *update {
		must(t, os.WriteFile(path, []byte(now), 0o644))
		return
	}
	oldLines := strings.Split(old, "\n")
	for i, line := range strings.Split(now, "\n") {
		if i >= len(oldLines) || line != oldLines[i] {
			t.Fatalf("%s:%d is now\n%s\nif that is right, run go test ./exec/expr -update", path, i+1, line)
		}
	}
	if old != now {
		t.Fatalf("%s has lines left over", path)
	}
}

func TestFunctionDocsAreCurrent(t *testing.T) {
	const path, marker = "../../docs/functions.md", "-update -->\n"
	old, err := os.ReadFile(path)
	must(t, err)
	page, _, _ := strings.Cut(string(old), marker)
	page += marker
	group := ""
	for _, f := range planner.Functions {
		if f.Group != group {
			group = f.Group
			page += "\n### " + group + "\n\n| Function | Meaning | Example | Result |\n|---|---|---|---|\n"
		}
		summary := f.Summary
		if len(f.Aliases) > 0 {
			summary += " Also `" + strings.Join(f.Aliases, "`, `") + "`."
		}
		page += fmt.Sprintf("| `%s` | %s | `%s` | `%s` |\n", f.Signature, summary, f.Example, f.Result)
	}
	checkGolden(t, path, string(old), page)
}

func TestEveryExampleUnderEveryName(t *testing.T) {
	for _, f := range planner.Functions {
		for _, name := range append([]string{f.Name}, f.Aliases...) {
			sql := strings.Replace(f.Example, f.Name+"(", name+"(", 1)
			if _, got := oneRow.eval(t, sql); got[0] != f.Result {
				t.Errorf("%s = %s, want %s", sql, got[0], f.Result)
			}
		}
	}
}
