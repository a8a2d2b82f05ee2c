package project

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

//go:embed all:starter
var starter embed.FS

// optionalFiles are left as they are where a repository has its own.
var optionalFiles = []string{".gitignore", ".github/workflows/braid.yml"}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Init writes a small project into dir, named after it, and returns the files that it
// wrote and those that it left. If one that the project needs is taken, it writes none.
func Init(dir string) (written, left []string, err error) {
	whole, err := filepath.Abs(dir)
	if err != nil {
		return nil, nil, err
	}
	name := cmp.Or(strings.Trim(notInName.ReplaceAllString(fold(filepath.Base(whole)), "_"), "_"), "project")
	name = fmt.Sprintf("%.64q", name) // in quotes, or a folder named null would give none

	var taken []string
	err = fs.WalkDir(starter, "starter", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		path = strings.TrimPrefix(path, "starter/")
		switch _, err := os.Lstat(filepath.Join(dir, path)); {
		case errors.Is(err, fs.ErrNotExist):
			written = append(written, path)
		case err != nil:
			return err
		case slices.Contains(optionalFiles, path):
			left = append(left, path)
		default:
			taken = append(taken, path)
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	} else if taken != nil {
		return nil, nil, fmt.Errorf("nothing was written, since this folder already has %s", strings.Join(taken, ", "))
	}
	for _, path := range written {
		text, err := starter.ReadFile("starter/" + path)
		if err == nil {
			err = writeNew(filepath.Join(dir, path), bytes.ReplaceAll(text, []byte("PROJECT_NAME"), []byte(name)))
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return written, left, nil
}

func writeNew(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
