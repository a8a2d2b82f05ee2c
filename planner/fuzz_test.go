package planner_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"braid/parser"
	"braid/planner"
)

// FuzzPlan plans a script after the definitions of one of the files in testdata. It must
// give well-formed plans, or an error with a place and a hint.
func FuzzPlan(f *testing.F) {
	paths, err := filepath.Glob("testdata/plans/*.txt")
	if err != nil || len(paths) == 0 {
		f.Fatalf("no scripts: %v", err)
	}
	var catalogs []*planner.Catalog
	for i, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		catalog := planner.NewCatalog()
		catalog.Infer = inferSamples
		for c := range strings.SplitSeq(string(text), "====\n") {
			sql, _, _ := strings.Cut(c, "----\n")
			f.Add(uint8(i), sql)
			statements, _ := parser.Parse(&parser.File{Text: sql})
			for _, s := range statements {
				_ = catalog.Define(s) // Queries and wrong definitions add nothing.
			}
		}
		catalogs = append(catalogs, catalog)
	}
	f.Fuzz(func(t *testing.T, file uint8, sql string) {
		statements, err := parser.Parse(&parser.File{Text: sql})
		for _, s := range statements {
			switch s.(type) {
			case *parser.Query, parser.Definition:
			default:
				return
			}
		}
		if err == nil {
			answer(t, catalogs[int(file)%len(catalogs)].Clone(), sql)
		}
	})
}
