package repl

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	prompt "github.com/c-bata/go-prompt"
)

// key is a key's bytes as go-prompt knows them, or a run of text. Text has a stand-in
// for each control character, so only a key starts with one.
type key string

const (
	keyEnter     key = "\n"
	keyInterrupt key = "\x03"
	keyEOF       key = "\x04"
	keyWordLeft  key = "\x1b[1;5D"
	keyWordRight key = "\x1b[1;5C"
	// keyWake is prompt.Ignore, which edits nothing. It makes the editor draw anew.
	keyWake key = "\x1b[E"

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
)

// aliases are the spellings of keys that go-prompt lacks.
var aliases = map[string]key{
	"\x1bOH": "\x1b[H", "\x1bOF": "\x1b[F", "\x1b\x7f": "\x17",
	"\x1bb": keyWordLeft, "\x1b[1;3D": keyWordLeft, "\x1bf": keyWordRight, "\x1b[1;3C": keyWordRight,
}

func (k key) isText() bool { return !isControl(k[0]) }

func isControl(b byte) bool { return b < ' ' || b == 0x7f }

// decoder cuts what a terminal sends into keys, wherever the reads happen to end.
type decoder struct {
	rest    []byte // the start of a character or an escape sequence
	pasting bool
	afterCR bool
}

func (d *decoder) decode(read []byte) (keys []key) {
	// Where the terminal does not mark pastes, a tab with more text behind it is taken
	// for pasted: nobody types that fast.
	const longerThanTyped = 64
	typed, _, _ := bytes.Cut(read, []byte("\x1b"))
	burst := len(typed) > longerThanTyped || bytes.ContainsAny(bytes.TrimRight(typed, "\t"), "\t\r\n")
	var text strings.Builder
	press := func(pressed ...key) {
		if text.Len() > 0 {
			keys = append(keys, key(toStandIns(text.String())))
			text.Reset()
		}
		keys = append(keys, pressed...)
	}
	d.rest = append(d.rest, read...)
	for n := keyLength(d.rest); n > 0; n = keyLength(d.rest) {
		sequence, afterCR := string(d.rest[:n]), d.afterCR
		d.rest, d.afterCR = d.rest[n:], sequence == "\r"
		switch {
		case sequence == pasteStart || sequence == pasteEnd:
			d.pasting = sequence == pasteStart
		case sequence == "\n" && afterCR:
		case sequence == "\r" || sequence == "\n":
			press(keyEnter)
		case key(sequence) == keyInterrupt:
			d.pasting = false // or a paste whose end was lost would leave no way out
			press(keyInterrupt)
		case d.pasting || !isControl(sequence[0]) || sequence == "\t" && burst:
			text.WriteString(sequence)
		case aliases[sequence] != "":
			press(aliases[sequence])
		case prompt.GetKey([]byte(sequence)) != prompt.NotDefined: // it would insert any other as text
			press(key(sequence))
		}
	}
	press()
	return keys
}

// keyLength returns the length of the first character or escape sequence, or 0 if
// its end has not arrived.
func keyLength(b []byte) int {
	const escape = 0x1b
	switch {
	case !utf8.FullRune(b):
		return 0
	case b[0] != escape:
		_, size := utf8.DecodeRune(b)
		return size
	case len(b) == 1:
		return 0
	case b[1] == '[' || b[1] == 'O':
		for i := 2; i < len(b); i++ {
			if b[i] < ' ' || b[i] > '~' {
				return i
			} else if b[i] >= '@' {
				return i + 1
			}
		}
		return 0
	case aliases[string(b[:2])] != "":
		return 2
	}
	return 1
}

// go-prompt draws its line as it is, and counts on each character to move the cursor
// by its width. So in that line a character that a terminal would act on is replaced
// by one from a private plane.
const standInPlane = 0xF0000

func needsStandIn(r rune) bool {
	return r >= 0 && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r))
}

func toStandIns(text string) string {
	return strings.Map(func(r rune) rune {
		if needsStandIn(r) {
			return r + standInPlane
		}
		return r
	}, text)
}

func fromStandIns(text string) string {
	return mapStandIns(text, func(r rune) rune { return r })
}

// showStandIns draws each stand-in one column wide.
func showStandIns(text string) string {
	return mapStandIns(text, func(r rune) rune {
		switch {
		case r == '\t':
			return ' '
		case r < ' ':
			return '␀' + r
		}
		return utf8.RuneError
	})
}

func mapStandIns(text string, replace func(original rune) rune) string {
	return strings.Map(func(r rune) rune {
		if needsStandIn(r - standInPlane) {
			return replace(r - standInPlane)
		}
		return r
	}, text)
}
