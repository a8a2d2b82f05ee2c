package repl

import (
	"slices"
	"testing"
)

func TestDecoderDoesNotDependOnWhereReadsEnd(t *testing.T) {
	const sent = "é世\x1b[A\x1b[99~\x1bOH\x1b[200~a\tb\x1b[31m\r\nc\x1b[201~\x1b\x03"
	want := []key{"é世", "\x1b[A", "\x1b[H", key(toStandIns("a\tb\x1b[31m")), keyEnter, "c", "\x1b", keyInterrupt}
	for cut := range len(sent) {
		var d decoder
		k := newKeyboard()
		k.press(slices.Concat(d.decode([]byte(sent[:cut])), d.decode([]byte(sent[cut:])))...)
		var got []key
		for len(k.keys) > 0 {
			got = append(got, k.next())
		}
		same(t, got, want)
	}
}

func TestTabIsTextOnlyInAPaste(t *testing.T) {
	var d decoder
	same(t, d.decode([]byte("sel\t\t")), []key{"sel", "\t", "\t"})
	same(t, d.decode([]byte("\t\x1b[B")), []key{"\t", "\x1b[B"})
	same(t, d.decode([]byte("a\tb")), []key{key(toStandIns("a\tb"))})
}

func TestInterruptDropsWhatWasTypedAhead(t *testing.T) {
	k, stopped := newKeyboard(), false
	k.press("ahead", keyEnter, keyInterrupt, "after", keyEnter)
	k.watch(func() { stopped = true })
	line, _ := k.line()
	same(t, stopped, true)
	same(t, line, "after")
}
