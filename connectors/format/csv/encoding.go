package csv

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	unicodes "golang.org/x/text/encoding/unicode"
)

var errEncoding = errors.New("it is not UTF-8; save it as UTF-8, or set encoding = 'windows-1252' if it is that")

// Charset returns the encoding that text must be decoded from before it is read, or
// nil. The first bytes of the text count for more than the encoding option.
func Charset(head []byte, option string) (encoding.Encoding, error) {
	little, big := unicodes.UTF16(unicodes.LittleEndian, unicodes.IgnoreBOM), unicodes.UTF16(unicodes.BigEndian, unicodes.IgnoreBOM)
	switch start := string(head[:min(len(head), 4)]); {
	case strings.HasPrefix(start, byteOrderMark):
		return nil, nil
	case start == "\xff\xfe\x00\x00" || start == "\x00\x00\xfe\xff":
		return nil, errors.New("it is UTF-32 text; save it as UTF-8")
	case strings.HasPrefix(start, "\xff\xfe"), len(start) > 1 && start[0] != 0 && start[1] == 0:
		return little, nil
	case strings.HasPrefix(start, "\xfe\xff"), len(start) > 1 && start[0] == 0 && start[1] != 0:
		return big, nil
	}
	switch option {
	case "", "utf-8":
		return nil, nil
	case "utf-16", "utf-16le":
		return little, nil
	case "utf-16be":
		return big, nil
	case "windows-1252", "latin1": // What is called Latin-1 is nearly always its superset.
		return charmap.Windows1252, nil
	}
	return nil, fmt.Errorf("the encoding %q is not known; use 'utf-8', 'utf-16' or 'windows-1252'", option)
}

// mayBeWestern reports whether a row that is not UTF-8 may be taken for Windows-1252,
// which is so unless the sample has some UTF-8 beyond ASCII. A sample that is neither
// gives an error.
func mayBeWestern(sample []byte, whole bool) (bool, error) {
	if !whole {
		sample = sample[:bytes.LastIndexAny(sample, "\r\n")+1]
	}
	if utf8.Valid(sample) {
		return utf8.RuneCount(sample) == len(sample), nil
	}
	var foreign error
	for line := range bytes.FieldsFuncSeq(sample, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if valid := utf8.Valid(line); valid && utf8.RuneCount(line) < len(line) {
			return false, nil
		} else if !valid && !looksWestern(line) {
			foreign = errEncoding
		}
	}
	return foreign == nil, foreign
}

// looksWestern reports whether text makes sense as Windows-1252. In that, other
// alphabets come out as runs of accented letters, and the letters of Central Europe
// as symbols inside words.
func looksWestern(text []byte) bool {
	isLetter := func(i int) bool {
		return 0 <= i && i < len(text) && unicode.IsLetter(charmap.Windows1252.DecodeByte(text[i]))
	}
	run := 0
	for i, c := range text {
		if c < utf8.RuneSelf {
			run = 0
			continue
		}
		r := charmap.Windows1252.DecodeByte(c)
		if r == utf8.RuneError || unicode.IsControl(r) {
			return false
		}
		if strings.ContainsRune("‘’“”„«»´–—…·\u00a0\u00ad", r) {
			run = 0
		} else if run++; run > 3 || !isLetter(i) && isLetter(i-1) && isLetter(i+1) {
			return false
		}
	}
	return true
}

func appendWestern(dst, text []byte) []byte {
	for _, c := range text {
		dst = utf8.AppendRune(dst, charmap.Windows1252.DecodeByte(c))
	}
	return dst
}
