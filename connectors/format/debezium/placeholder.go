package debezium

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
)

// placeholder stands for a large value that an update left alone, and that the
// database did not log again.
const placeholder = "__debezium_unavailable_value"

// placeholders are its spellings in each type of column.
var placeholders = func() []string {
	text, binary := `"`+placeholder+`"`, `"`+base64.StdEncoding.EncodeToString([]byte(placeholder))+`"`
	return []string{
		text, binary, "[" + text + "]", "[" + binary + "]",
		// An array of integers has one for each byte, and one of UUIDs the version 3 UUID of the bytes.
		strings.ReplaceAll(fmt.Sprintf("%d", []byte(placeholder)), " ", ","),
		`["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		// An hstore is a map, or that map's JSON in a string.
		"{" + text + ":" + text + "}",
		`"{\"` + placeholder + `\":\"` + placeholder + `\"}"`,
	}
}()

func isPlaceholder(raw []byte) bool {
	if len(raw) < len(placeholder) {
		return false
	}
	for _, spelling := range placeholders {
		if string(raw) == spelling || raw[0] != '"' && equalButForSpace(raw, spelling) {
			return true
		}
	}
	return false
}

// MayBePlaceholder is false for a value that is none. It takes the content of a string, bytes or compact JSON.
func MayBePlaceholder(value []byte) bool {
	return len(value) >= len(placeholder) && (opensPlaceholder[value[0]] || value[0] == '"') && startsAsPlaceholder(value)
}

func startsAsPlaceholder(value []byte) bool {
	start := value[:len(placeholder)]
	return hasMark(start) || hasBinaryPlaceholder(start)
}

// equalButForSpace compares JSON with a compact spelling. Space inside strings counts.
func equalButForSpace(raw []byte, spelling string) bool {
	quoted := false
	for _, c := range raw {
		switch {
		case c <= ' ' && !quoted:
		case spelling == "" || c != spelling[0]:
			return false
		default:
			spelling, quoted = spelling[1:], quoted != (c == '"')
		}
	}
	return spelling == ""
}

// hasBinaryPlaceholder looks for the spellings that have no underscore. It is quick where a
// record has none, since each begins with a rare byte.
func hasBinaryPlaceholder(record []byte) bool {
	for rest := record; ; {
		at := bytes.IndexByte(rest, '[')
		if at < 0 {
			return bytes.Contains(record, []byte("X19kZWJleml1bV91"))
		}
		rest = rest[at+1:]
		if bytes.HasPrefix(rest, []byte("95,95,100,")) || bytes.HasPrefix(rest, []byte(`"b68a35a7-`)) {
			return true
		}
	}
}
