package project

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/tools/txtar"

	"braid/engine/simulate"
)

var update = flag.Bool("update", false, "rewrite what the files in testdata expect")

func environment(name string) (string, bool) {
	value, set := map[string]string{"FROM_PROCESS": "it's'; --", "HIDDEN": "hunter2", "BOTH": "process"}[name]
	return value, set
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// TestProjects lays out each archive in testdata as a project. An entry named
// "> COMMAND [env=NAME] [SELECTOR...]" is no file, but what that command gives.
func TestProjects(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("no projects: ", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			path, _ = filepath.Abs(path)
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			t.Chdir(t.TempDir())
			for i, file := range archive.Files {
				command, isCommand := strings.CutPrefix(file.Name, "> ")
				if !isCommand {
					write(t, file.Name, string(file.Data))
					continue
				}
				got := strings.TrimSpace(obey(t, strings.Fields(command))) + "\n"
				if diff := cmp.Diff(string(file.Data), got); diff != "" && !*update {
					t.Errorf("%s:\n%s", command, diff)
				}
				archive.Files[i].Data = []byte(got)
			}
			if *update {
				write(t, path, string(txtar.Format(archive)))
			}
		})
	}
}

func obey(t *testing.T, words []string) string {
	options := Options{Lookup: environment}
	for _, word := range words[1:] {
		if name, ok := strings.CutPrefix(word, "env="); ok {
			options.Environment = name
		} else {
			options.Select = append(options.Select, word)
		}
	}
	p, err := Load(".", options)
	if err != nil {
		return err.Error()
	}
	lines := slices.Clone(p.Warnings)
	switch words[0] {
	case "list":
		for _, o := range p.Selected() {
			lines = append(lines, o.Name)
		}
	case "bundle":
		bundle, _, err := p.Bundle()
		if err != nil {
			return err.Error()
		}
		lines = append(lines, bundle.SQL)
		for _, file := range bundle.Files {
			lines = append(lines, fmt.Sprintf("%s: %s, %d bytes", file.Source, file.Path, len(file.Data)))
		}
	case "test":
		tests, err := p.Tests()
		if err != nil {
			return err.Error()
		}
		lines = slices.Clone(p.Warnings)
		for _, test := range tests {
			lines = append(lines, "# "+test.Name, verdict(t, test))
		}
	default:
		t.Fatal("no such command: ", words[0])
	}
	return strings.Join(lines, "\n")
}

func verdict(t *testing.T, test *Test) string {
	outcome, err := simulate.Run(t.Context(), test.Plan, test.Scenario)
	if err != nil {
		return err.Error()
	}
	problem, err := test.Judge(outcome)
	if err != nil {
		t.Fatal(err)
	} else if problem == "" {
		return "ok"
	}
	return problem
}

func TestPageKeepsTextAsTextAndHidesValues(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, ConfigFile, "name: p\nenvironments: {dev: {}}")
	write(t, "sources/s.sql", `-- Not about s.

/* About <b>s</b>,
 * at length. */
CREATE STREAM "s<i>" (
  -- above a
  a INT, -- beside a
  b INT, c INT -- of neither
) WITH (topic = 'in');
CREATE STREAM back (a INT) WITH (topic = 'out');
CREATE PIPELINE there AS SELECT a AS renamed, '${HIDDEN}' AS h FROM "s<i>" INTO kafka.out;
CREATE PIPELINE loop AS SELECT a FROM back INTO kafka.in;
CREATE STREAM more (
  z INT -- about z
);
CREATE PIPELINE two AS SELECT z FROM more INTO kafka.first, SELECT a AS z FROM back INTO clickhouse.second;
CREATE STREAM every (z INT) WITH (topic_pattern = 'fir.*');
CREATE VIEW totals AS SELECT e.z AS k, sum(m.z + b.a) AS total, count(*) AS n
  FROM every e JOIN more m WITHIN 1 MINUTE ON e.z = m.z JOIN back b WITHIN 1 MINUTE ON b.a = e.z GROUP BY e.z;
CREATE VIEW either AS SELECT a AS v FROM back UNION ALL SELECT z FROM every;`)
	p, err := Load(".", Options{Lookup: environment})
	if err == nil {
		err = p.WritePage("index.html", nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile("index.html")
	for part, want := range map[string]int{
		">About &lt;b&gt;s&lt;/b&gt;,\nat length.<": 1, ">above a\nbeside a<": 2, ">of neither<": 0, "Not about": 0,
		"<i>": 0, "<b>": 0, "hunter2": 0, "${HIDDEN}": 1, "<title>kafka.out</title>": 1,
		">about z<": 2, ">INTO kafka.first<": 1, ">INTO clickhouse.second<": 1, "<title>clickhouse.second</title>": 1,
		// Where each column comes from.
		`<td><code><a href="#stream-s%3ci%3e">s&lt;i&gt;.a</a></code>`: 1, `<small>computed</small> <code></code>`: 2,
		`<small>computed from</small> <code><a href="#stream-back">back.a</a>, <a href="#stream-more">more.z</a></code>`: 1,
		`<td><code><a href="#stream-back">back.a</a>, <a href="#stream-every">every.z</a></code>`:                        1,
		// Who writes each stream's topic.
		`<dt>Written by</dt><dd><a href="#pipeline-there">`: 1, `<dt>Written by</dt><dd><a href="#pipeline-two">`: 1, "<dt>Written by": 3,
		`<dt>Read by</dt><dd><a href="#stream-every">`: 1,
	} {
		if got := strings.Count(string(text), part); got != want {
			t.Errorf("%q is there %d times, want %d", part, got, want)
		}
	}

	write(t, "index.html", "mine")
	if err := p.WritePage("index.html", nil); err == nil {
		t.Error("a page that braid did not write was replaced")
	}
}

func TestInitOverwritesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "My Shop-2")
	write(t, filepath.Join(dir, ".gitignore"), "mine")
	write(t, filepath.Join(dir, "sources/logs.sql"), "mine")
	if _, _, err := Init(dir); err == nil || !strings.Contains(err.Error(), "sources/logs.sql") {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Fatalf("a refused init left %v", entries)
	}

	if err := os.Remove(filepath.Join(dir, "sources/logs.sql")); err != nil {
		t.Fatal(err)
	}
	if _, left, err := Init(dir); err != nil || !slices.Equal(left, []string{".gitignore"}) {
		t.Fatal(left, err)
	}
	if p, err := Load(dir, Options{Lookup: environment, Environment: "prod"}); err != nil || p.Name != "my_shop_2" {
		t.Fatal(p, err)
	}
}
