package repl

import (
	"context"
	"io"
	"math"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	prompt "github.com/c-bata/go-prompt"

	"braid/internal/terminal"
)

// editor reads lines with go-prompt, whose habits shape it:
//
//   - Run exits the process on a signal, so the editor loops on Input.
//   - Its own reader leaves the terminal raw and takes each read for one key, so tty
//     sets the terminal, and keyboard feeds it one key at a time.
//   - Input drops the keys that it has read ahead, so it gets none after one that
//     ends it. It also sleeps after each, so pasted lines go round it.
//   - Input cannot be told to draw anew, so for a notice, a new window size or new
//     suggestions it is ended without a trace and entered again. It keeps its line.
//   - New panics without /dev/tty and never closes it, so it is called once, after
//     a check.
type editor struct {
	tty      *tty
	keyboard *keyboard
	screen   *screen
	history  *history
	prompt   *prompt.Prompt
	writer   *writer
	signals  chan os.Signal

	prefix  string
	outcome outcome

	complete func(before, word, after string) []suggestion
	menu     []suggestion
	// asked says that Tab opened the menu.
	asked bool
	// sought is what Ctrl-R looks for, and found the entry that it last showed.
	sought, found string
	foundAt       int
}

// outcome is why Input returned.
type outcome uint8

const (
	ended outcome = iota // by Ctrl-D on an empty line, which go-prompt tells no one
	entered
	interrupted
	woken
)

const (
	menuRows       = 6
	wordSeparators = " (),;='"
)

func newEditor(ctx context.Context, in *os.File, screen *screen, history *history, complete func(before, word, after string) []suggestion) (*editor, error) {
	controlling, err := os.Open("/dev/tty")
	if err != nil {
		return nil, err
	}
	controlling.Close()
	e := &editor{keyboard: newKeyboard(), screen: screen, history: history, complete: complete, signals: make(chan os.Signal, 4)}
	e.writer = &writer{ConsoleWriter: prompt.NewStdoutWriter(), painter: painterFor(screen.stdout)}
	e.prompt = prompt.New(nil, e.suggest, e.options()...)
	if e.tty, err = openTTY(in, screen.stdout); err != nil {
		return nil, err
	}
	signal.Notify(e.signals, os.Interrupt, syscall.SIGWINCH)
	go e.tty.guarded(func() { e.keyboard.listen(in) })
	go e.handleSignals(ctx)
	return e, nil
}

func (e *editor) options() []prompt.Option {
	ends := func(key prompt.Key, outcome outcome) prompt.KeyBind {
		return prompt.KeyBind{Key: key, Fn: func(*prompt.Buffer) { e.outcome = outcome }}
	}
	return []prompt.Option{
		prompt.OptionParser(&feeder{editor: e}),
		prompt.OptionWriter(e.writer),
		prompt.OptionLivePrefix(func() (string, bool) { return e.prefix, true }),
		prompt.OptionAddKeyBind(
			ends(prompt.Enter, entered), ends(prompt.ControlC, interrupted),
			ends(prompt.ControlD, woken), ends(prompt.Ignore, woken),
			prompt.KeyBind{Key: prompt.ControlLeft, Fn: wordLeft},
			prompt.KeyBind{Key: prompt.ControlRight, Fn: wordRight},
			prompt.KeyBind{Key: prompt.ControlR, Fn: e.search},
		),
		prompt.OptionSetExitCheckerOnInput(func(string, bool) bool {
			e.writer.muted = e.outcome == interrupted || e.outcome == woken
			return e.writer.muted
		}),
		prompt.OptionShowCompletionAtStart(),
		prompt.OptionMaxSuggestion(menuRows),
		prompt.OptionCompletionWordSeparator(wordSeparators),
		prompt.OptionPrefixTextColor(prompt.Cyan),
		prompt.OptionPreviewSuggestionTextColor(prompt.Cyan),
		prompt.OptionSuggestionBGColor(prompt.DarkGray),
		prompt.OptionDescriptionBGColor(prompt.DarkGray),
		prompt.OptionDescriptionTextColor(prompt.LightGray),
		prompt.OptionSelectedSuggestionBGColor(prompt.Cyan),
		prompt.OptionSelectedDescriptionTextColor(prompt.Black),
		prompt.OptionScrollbarBGColor(prompt.DarkGray),
		prompt.OptionScrollbarThumbColor(prompt.LightGray),
	}
}

func (e *editor) handleSignals(ctx context.Context) {
	for {
		select {
		case s := <-e.signals:
			if s == os.Interrupt {
				e.keyboard.press(keyInterrupt)
			} else {
				e.keyboard.wake()
			}
		case <-ctx.Done():
			// At once, in case the engine is slow to stop and the process is killed.
			e.tty.restore()
			e.keyboard.close()
			return
		}
	}
}

func (e *editor) readLine(_ context.Context, prefix string) (string, error) {
	if line, waiting := e.keyboard.line(); waiting {
		return fromStandIns(line), e.screen.result(e.writer.painter.paint(cyan, prefix) + showStandIns(line) + "\n")
	}
	e.prefix = prefix
	if err := prompt.OptionHistory(e.history.entries)(e.prompt); err != nil {
		return "", err
	}
	for !e.keyboard.isClosed() {
		e.outcome, e.writer.muted = ended, false
		e.screen.hold(e.keyboard.wake)
		line := e.prompt.Input()
		e.screen.release()
		switch e.outcome {
		case entered:
			return fromStandIns(line), nil
		case interrupted:
			return "", errInterrupted
		case ended:
			return "", io.EOF
		case woken:
		}
	}
	return "", io.EOF
}

func (e *editor) interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	e.keyboard.watch(cancel)
	return ctx, func() {
		e.keyboard.watch(nil)
		cancel()
	}
}

func (e *editor) close() {
	e.tty.restore()
	signal.Stop(e.signals)
	e.screen.release()
}

func (e *editor) suggest(d prompt.Document) []suggestion {
	// go-prompt keeps its place in the menu by index, and panics if the menu shrinks
	// under it or has no room.
	pressed := d.LastKeyStroke()
	if len(e.menu) > 0 && movesInMenu(pressed) {
		return e.menu
	}
	e.menu = nil
	const narrowest = 24
	width, height, _ := terminal.Size(e.screen.stdout)
	word := d.GetWordBeforeCursorUntilSeparator(wordSeparators)
	// Unasked, it appears only for a word that is being typed.
	typing := pressed == prompt.NotDefined || pressed == prompt.Backspace || pressed == prompt.Ignore
	if e.asked = pressed == prompt.Tab || e.asked && pressed == prompt.Ignore; !e.asked && (!typing || word == "") {
		return nil
	}
	if width >= narrowest && height > menuRows+1 {
		before := strings.TrimSuffix(d.TextBeforeCursor(), word)
		e.menu = e.complete(fromStandIns(before), fromStandIns(word), fromStandIns(d.TextAfterCursor()))
	}
	for i, s := range e.menu {
		e.menu[i] = suggestion{Text: toStandIns(s.Text), Description: toStandIns(s.Description)}
	}
	return e.menu
}

func movesInMenu(key prompt.Key) bool {
	return key == prompt.Tab || key == prompt.BackTab || key == prompt.Up || key == prompt.Down
}

// search replaces the line by the newest statement that holds it, and when repeated,
// by the next older one.
func (e *editor) search(line *prompt.Buffer) {
	if line.Text() != e.found || e.found == "" {
		e.sought, e.foundAt = line.Text(), len(e.history.entries)
	}
	if i := e.history.find(e.sought, e.foundAt); i >= 0 {
		e.found, e.foundAt = e.history.entries[i], i
		*line = *prompt.NewBuffer()
		line.InsertText(e.found, false, true)
	}
}

// wordLeft and wordRight count characters, where go-prompt's own count bytes.
func wordLeft(line *prompt.Buffer) {
	before := line.Document().TextBeforeCursor()
	rest := strings.TrimRightFunc(strings.TrimRightFunc(before, isOutsideName), isInName)
	line.CursorLeft(utf8.RuneCountInString(before[len(rest):]))
}

func wordRight(line *prompt.Buffer) {
	after := line.Document().TextAfterCursor()
	rest := strings.TrimLeftFunc(strings.TrimLeftFunc(after, isOutsideName), isInName)
	line.CursorRight(utf8.RuneCountInString(after[:len(after)-len(rest)]))
}

func isInName(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || unicode.IsMark(r)
}

func isOutsideName(r rune) bool { return !isInName(r) }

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
	width, _, _ := terminal.Size(f.editor.screen.stdout)
	return &prompt.WinSize{Row: math.MaxUint16, Col: uint16(width)}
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
	// muted drops text, so that leaving the line only erases it.
	muted bool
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
