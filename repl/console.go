package repl

import (
	"io"
	"math"

	prompt "github.com/c-bata/go-prompt"

	"braid/internal/terminal"
)

// feeder is go-prompt's source of keys.
type feeder struct {
	editor *editor
	done   bool
}

func (f *feeder) Setup() error {
	f.done = false
	return nil
}

func (f *feeder) TearDown() error { return nil }

// GetWinSize overstates the height, since go-prompt answers a line that is too long
// for it by wiping the screen.
func (f *feeder) GetWinSize() *prompt.WinSize {
	width, _, _ := terminal.Size(f.editor.screen.stdout) // 0 once the terminal has gone
	return &prompt.WinSize{Row: math.MaxUint16, Col: uint16(max(1, width))}
}

func (f *feeder) Read() ([]byte, error) {
	if f.done {
		return nil, io.EOF
	}
	next := f.editor.keyboard.next()
	f.done = next == keyEnter || next == keyInterrupt || next == keyEOF || next == keyWake
	return []byte(next), nil
}

// writer is go-prompt's way to the terminal.
type writer struct {
	prompt.ConsoleWriter
	painter painter
	// muted drops text, so that leaving the line only erases it. Its start is then
	// rowsAbove the cursor: go-prompt would count them by the window's old width.
	muted     bool
	rowsAbove int
}

func (w *writer) CursorUp(rows int) {
	if w.muted {
		w.WriteRawStr("\r")
		rows = w.rowsAbove
	}
	w.ConsoleWriter.CursorUp(rows)
}

func (w *writer) CursorBackward(columns int) {
	if !w.muted {
		w.ConsoleWriter.CursorBackward(columns)
	}
}

func (w *writer) WriteStr(text string) {
	if !w.muted {
		w.ConsoleWriter.WriteStr(showStandIns(text))
	}
}

func (w *writer) SetColor(text, background prompt.Color, bold bool) {
	if w.painter {
		w.ConsoleWriter.SetColor(text, background, bold)
	}
}

// ShowCursor leaves the cursor's blinking alone, and ClearTitle the window's title.
func (w *writer) ShowCursor() { w.WriteRawStr("\x1b[?25h") }

func (w *writer) ClearTitle() {}
