package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Screen keeps a few live lines under whatever else is written. Where its output
// is no terminal, the live lines are left out. It is safe for concurrent use.
type Screen struct {
	out io.Writer

	mu    sync.Mutex
	live  []string
	drawn int
}

// NewScreen returns a screen that draws on out.
func NewScreen(out io.Writer) *Screen { return &Screen{out: out} }

// Size returns the size of the terminal that w writes to, if it is one.
func Size(w io.Writer) (width, height int, ok bool) {
	file, isFile := w.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return 0, 0, false
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24, true
	}
	return width, height, true
}

// Show replaces the live lines.
func (s *Screen) Show(lines ...string) {
	s.above(func() { s.live = lines })
}

// Println writes text, which may have several lines, for good.
func (s *Screen) Println(text string) {
	s.above(func() { fmt.Fprintln(s.out, Escape(text, "\n\t")) })
}

// Share returns a writer to w that does not garble the live lines, should w be the
// same terminal.
func (s *Screen) Share(w io.Writer) io.Writer {
	if _, _, ok := Size(w); !ok {
		return w
	}
	return sharedWriter{s, w}
}

type sharedWriter struct {
	screen *Screen
	w      io.Writer
}

func (w sharedWriter) Write(p []byte) (n int, err error) {
	w.screen.above(func() { n, err = w.w.Write(p) })
	return n, err
}

// above calls write with the live lines out of the way.
func (s *Screen) above(write func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	const eraseLine, cursorUp, wrapOff, wrapOn = "\r\x1b[K", "\x1b[A", "\x1b[?7l", "\x1b[?7h"
	if s.drawn > 0 {
		fmt.Fprint(s.out, eraseLine+strings.Repeat(cursorUp+eraseLine, s.drawn-1))
	}
	write()
	s.drawn = 0
	if _, height, ok := Size(s.out); ok && len(s.live) > 0 && os.Getenv("TERM") != "dumb" {
		lines := make([]string, min(len(s.live), max(1, height-1)))
		for i := range lines {
			lines[i] = Escape(s.live[i], "")
		}
		// With wrapping off each line takes one row, however wide it is.
		fmt.Fprint(s.out, wrapOff+strings.Join(lines, "\n")+wrapOn)
		s.drawn = len(lines)
	}
}
