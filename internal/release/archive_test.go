package release

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestArchiveDoesNotDependOnTheCheckout(t *testing.T) {
	pack := func(mode os.FileMode, names ...string) []byte {
		contents, dir := Contents{}, t.TempDir()
		for _, name := range names {
			path := filepath.Join(dir, name)
			if err := os.WriteFile(path, []byte(name), mode); err != nil {
				t.Fatal(err)
			}
			if err := contents.Add(name, path); err != nil {
				t.Fatal(err)
			}
		}
		var archive bytes.Buffer
		if err := contents.Pack(&archive, "braid", time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
		return archive.Bytes()
	}
	first := pack(0o644, "a", "b", "c")
	if !bytes.Equal(first, pack(0o600, "c", "b", "a")) {
		t.Error("the archive differs with the umask or the order of its files")
	}
	if bytes.Equal(first, pack(0o700, "a", "b", "c")) {
		t.Error("the archive does not say which files are programs")
	}
}
