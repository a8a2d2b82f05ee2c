package json

import (
	"math/bits"
	"slices"

	"braid/column"
)

// Where the processor allows, followLabels scans a run of foreseen members whose values
// are plain strings or short integers, with vector instructions. It stops at anything
// else, valid or not, and locateMembers goes on from there. It never judges a record, so
// the answers are the same without it.

// A shortcut lets followLabels append one of an event's own members to its column,
// where otherwise it would note the value's place.
type shortcut struct {
	// takes is plainString, integer or boolean, or missing for no shortcut.
	takes kind
	field uint8
	// bits is how many an integer's magnitude may have. It is odd if the type has a sign.
	bits uint8
}

// maxFollowedLabel is the size of a vector register.
const maxFollowedLabel = 32

// fieldSet has a bit for each of the first fields, and only those get shortcuts.
type fieldSet uint64

const fieldSetSize = 64

func (s fieldSet) has(field int) bool { return s>>uint(field)&1 != 0 }

// nextAbsent returns the first field, from the given one on, that the set lacks.
func (s fieldSet) nextAbsent(from int) int {
	return from + bits.TrailingZeros64(^uint64(s>>uint(from)))
}

// chooseShortcut gives a field a shortcut, unless something else needs its member.
func (d *Decoder) chooseShortcut(field int) {
	r := &d.readers[field]
	if len(r.route) != 1 || field >= fieldSetSize {
		return
	}
	at := r.route[0]
	for i, other := range d.readers {
		if i != field && len(other.route) > 0 && other.route[0] == at {
			return
		}
	}
	if slices.ContainsFunc(d.top.twins, func(pair [2]int) bool { return pair[0] == at.slot }) {
		return
	}
	d.top.slots[at.slot].shortcut = d.shortcutOf(field)
}

func (d *Decoder) shortcutOf(field int) shortcut {
	switch k := d.fields[field].Type.Kind; {
	case d.readers[field].format != nil:
	case k == column.String:
		return shortcut{plainString, uint8(field), 0}
	case k == column.Bool:
		return shortcut{boolean, uint8(field), 1}
	case k.IsSigned():
		return shortcut{integer, uint8(field), uint8(k.Bits() - 1)}
	case k.IsUnsigned():
		// Sixteen digits need only 54 bits.
		return shortcut{integer, uint8(field), uint8(min(k.Bits(), 62))}
	}
	return shortcut{}
}

// Shortcuts has a bit for each of the first 64 fields of the last event that package debezium need not
// look at. Such a field is not text that begins with __d or X19, nor an array or object read as text,
// and its path has not met a string or a placeholder on its way.
func (d *Decoder) Shortcuts() uint64 { return uint64(d.taken) }

// takeBack undoes a shortcut, since of two members with one name the last counts.
func (d *Decoder) takeBack(s shortcut, into []*column.Vector) {
	into[s.field].Truncate(into[s.field].Len() - 1)
	d.taken &^= 1 << s.field
}
