package project

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// FuzzFiles puts any text in place of one file of the example project. What is wrong with
// it must come as faults that can be printed.
func FuzzFiles(f *testing.F) {
	names := []string{ConfigFile, LockFile, "tests/orders.yaml", "views/unique_orders.sql"}
	dir, originals := f.TempDir(), map[string]string{}
	if err := os.CopyFS(dir, os.DirFS("../examples/project")); err != nil {
		f.Fatal(err)
	}
	for i, name := range names {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			f.Fatal(err)
		}
		originals[name] = string(text)
		f.Add(uint8(i), string(text))
		f.Add(uint8(i), "a: &a [*a, {<<: *a}]\n---\n? [b]\n: !!binary c\n")
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		name := names[int(which)%len(names)]
		write(t, filepath.Join(dir, name), text)
		defer write(t, filepath.Join(dir, name), originals[name])
		p, err := Load(dir, Options{Lookup: environment})
		if err == nil {
			p.Script()
			_, err = p.Tests()
		}
		if _, isFaults := errors.AsType[Faults](err); err != nil && (!isFaults || err.Error() == "") {
			t.Fatalf("got the %T %[1]q", err)
		}
	})
}
