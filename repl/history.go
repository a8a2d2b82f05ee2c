package repl

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"braid/parser"
)

const (
	maxHistory     = 1000
	maxEntryLength = 64 << 10
)

// HistoryPath returns the file in which the user's statements are kept.
func HistoryPath() string {
	if path, set := os.LookupEnv("BRAID_HISTORY"); set {
		return path
	}
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "braid", "history")
}

// history is the statements so far, oldest first, each as one line of the editor.
// Its file has the same lines, but for those with a password. Sessions only append
// to it, so several can share it. After an error the file is left alone.
type history struct {
	path    string
	entries []string
}

func (h *history) load(path string) error {
	if path == "" {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	lines := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
	for _, line := range lines[max(0, len(lines)-maxHistory):] {
		h.entries = append(h.entries, toStandIns(line))
	}
	if len(lines) > 2*maxHistory {
		if err := os.WriteFile(path, []byte(strings.Join(h.entries, "\n")+"\n"), 0o600); err != nil {
			return err
		}
	}
	h.path = path
	return nil
}

func (h *history) add(piece parser.Piece) error {
	entry := piece.Text
	if !piece.IsCommand() {
		entry = parser.OneLine(piece.Text) + piece.End
	}
	secret := parser.HoldsPassword(entry)
	entry = toStandIns(entry)
	if entry == `\q` || len(entry) > maxEntryLength || len(h.entries) > 0 && entry == h.entries[len(h.entries)-1] {
		return nil
	}
	h.entries = append(h.entries[max(0, len(h.entries)+1-maxHistory):], entry)
	if secret || h.path == "" {
		return nil
	}
	err := appendPrivately(h.path, entry+"\n")
	if err != nil {
		h.path = ""
	}
	return err
}

func appendPrivately(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() && info.Mode().Perm() != 0o600 {
		err = file.Chmod(0o600)
	}
	if err == nil {
		_, err = file.WriteString(text)
	}
	return cmp.Or(err, file.Close())
}

// find returns the newest entry before an index that holds text in any case, or -1.
func (h *history) find(text string, before int) int {
	for i, entry := range slices.Backward(h.entries[:min(before, len(h.entries))]) {
		if strings.Contains(strings.ToLower(entry), strings.ToLower(text)) {
			return i
		}
	}
	return -1
}
