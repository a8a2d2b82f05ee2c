package format

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"time"
)

// The functions here write one JSON value each. A value that no column could hold
// is still written, so that it rejects its record only if its field is read.

// AppendString appends text as a string. Unlike column.AppendJSONString it leaves
// broken UTF-8 as it is, for the decoder to mend.
func AppendString(dst, text []byte) []byte {
	const hexDigits = "0123456789abcdef"
	dst = append(dst, '"')
	for {
		n := plainPrefix(text)
		dst = append(dst, text[:n]...)
		if n == len(text) {
			return append(dst, '"')
		}
		if c := text[n]; c < ' ' {
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		} else {
			dst = append(dst, '\\', c)
		}
		text = text[n+1:]
	}
}

// plainPrefix counts the leading bytes that need no escape, eight at a time.
func plainPrefix(text []byte) (n int) {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		w := binary.LittleEndian.Uint64(text[n:])
		if ((w-ones*' ')|((w^ones*'"')-ones)|((w^ones*'\\')-ones))&^w&highs != 0 {
			break
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// Label is the text that opens an object's member: `"name":`.
func Label(name string) []byte { return append(AppendString(nil, []byte(name)), ':') }

// Close ends an object or array in which each value was followed by a comma.
func Close(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}

// AppendBytes appends data as a string in base64.
func AppendBytes(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// AppendFloat appends a number of 32 or 64 bits. NaN and the infinities, which JSON
// lacks, become strings.
func AppendFloat(dst []byte, f float64, size int) []byte {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, size)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, size)
}

// LocalTimeLayout is that of a time with no zone.
const LocalTimeLayout = "2006-01-02T15:04:05.999999999"

// AppendTime appends a time as a string, by a layout of package time, in UTC.
func AppendTime(dst []byte, t time.Time, layout string) []byte {
	return append(t.UTC().AppendFormat(append(dst, '"'), layout), '"')
}

// MaxDecimalBytes is the most that AppendDecimal takes.
const MaxDecimalBytes = 256

// AppendDecimal appends unscaled × 10^-scale with every digit. unscaled is in two's
// complement, highest byte first.
func AppendDecimal(dst, unscaled []byte, scale int) ([]byte, error) {
	if len(unscaled) > MaxDecimalBytes {
		return nil, fmt.Errorf("a decimal has %d bytes, and at most %d are read", len(unscaled), MaxDecimalBytes)
	}
	var flip byte
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		dst, flip = append(dst, '-'), 0xff
	}
	var room [MaxDecimalBytes/8 + 1]uint64
	magnitude := room[:len(unscaled)/8+1] // lowest word first
	for i := range unscaled {
		magnitude[i/8] |= uint64(unscaled[len(unscaled)-1-i]^flip) << (i % 8 * 8)
	}
	for i, carry := 0, uint64(flip&1); carry != 0; i++ {
		magnitude[i], carry = bits.Add64(magnitude[i], 0, carry)
	}

	start := len(dst)
	dst = appendDigitsBackward(dst, magnitude)
	plain := 0 < scale && scale <= 100
	for plain && len(dst)-start <= scale {
		dst = append(dst, '0')
	}
	slices.Reverse(dst[start:])
	switch {
	case plain:
		dst = slices.Insert(dst, len(dst)-scale, '.')
	case scale != 0:
		dst = strconv.AppendInt(append(dst, 'e'), -int64(scale), 10)
	}
	return dst, nil
}

// appendDigitsBackward appends a number's digits, lowest first, and uses it up.
func appendDigitsBackward(dst []byte, words []uint64) []byte {
	const chunk, chunkDigits = 1e19, 19
	for {
		var rest uint64
		for i := len(words) - 1; i >= 0; i-- {
			words[i], rest = bits.Div64(rest, words[i], chunk)
		}
		for len(words) > 0 && words[len(words)-1] == 0 {
			words = words[:len(words)-1]
		}
		for range chunkDigits {
			dst = append(dst, '0'+byte(rest%10))
			rest /= 10
			if rest == 0 && len(words) == 0 {
				return dst
			}
		}
	}
}
