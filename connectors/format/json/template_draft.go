package json

import (
	"bytes"
	"cmp"
	"slices"

	"braid/column/jsonscan"
)

// draft is a template that is being made from a record. Its places count from the record's start.
type draft struct {
	// entered has the start of each object that a path leads into, and of each null where a path
	// would. Those are a part of the template's text, and every other value is a gap.
	entered []int
	gaps    []gap
	end     int
	// sources has the number of each field's gap, from 1, or zero for a field that is NULL.
	sources []int32
}

type gap struct{ start, end int }

const (
	maxTemplateDepth  = 32
	maxTemplateRecord = 64 << 10
	// placeholderStart opens Debezium's placeholder. In an hstore that is also a name, which would
	// become a part of the template's text: see Decoder.Shortcuts.
	placeholderStart = `"__debezium_`
)

// draftTemplate reports whether a record can be a template. It must be one valid event and no
// wrapper, and no field may read a value that has gaps, or a part of a gap.
func (d *Decoder) draftTemplate(data []byte) bool {
	t := &d.templates.draft
	t.entered, t.gaps, t.sources = t.entered[:0], t.gaps[:0], t.sources[:0]
	if data[0] != '{' || len(data) > maxTemplateRecord || bytes.Contains(data, []byte(placeholderStart)) {
		return false
	}
	end, err := d.locateEvent(data, 0, nil)
	t.end, d.mends = end, 0 // The record's mends have been counted.
	if err != nil || jsonscan.SkipSpace(data, t.end) < len(data) || d.metPayload && d.mayBeWrapper() || !t.enter(d.top, 0, 1) {
		return false
	}
	t.cutGaps(data, 0)
	for i := range d.readers {
		r, start := &d.readers[i], 0
		for _, p := range r.route {
			start += int(p.located().start)
		}
		n, isGap := slices.BinarySearchFunc(t.gaps, start, func(g gap, start int) int { return cmp.Compare(g.start, start) })
		switch {
		case r.at.kind == missing, r.at.kind == null && !isGap:
			t.sources = append(t.sources, 0)
		case isGap:
			t.sources = append(t.sources, int32(n+1))
		default:
			return false
		}
	}
	return true
}

// enter fills entered for a level that starts at base. It fails where a path meets an array, a
// string or a number.
func (t *draft) enter(l *level, base, depth int) bool {
	for _, i := range l.inner {
		at := l.found[i]
		if at.kind == missing {
			continue
		}
		start := base + int(at.start)
		t.entered = append(t.entered, start)
		if at.kind != null && (at.kind != object || depth == maxTemplateDepth || !t.enter(l.slots[i].inner, start, depth+1)) {
			return false
		}
	}
	return true
}

// cutGaps lists those of the valid object that opens at data[i].
func (t *draft) cutGaps(data []byte, i int) {
	for data[i] != '}' {
		_, start, want := jsonscan.Label(data, i+1)
		if want != jsonscan.Nothing {
			return // The object is empty.
		}
		start = jsonscan.SkipSpace(data, start)
		end, k, _ := jsonscan.Value(data, start)
		if !slices.Contains(t.entered, start) {
			t.gaps = append(t.gaps, gap{start, end})
		} else if k == object {
			t.cutGaps(data, start)
		}
		i = jsonscan.SkipSpace(data, end)
	}
}

// mayNest reports whether a value has brackets enough for more than so many levels.
func mayNest(value []byte, levels int) bool {
	return len(value) > 2*levels && bytes.Count(value, []byte("["))+bytes.Count(value, []byte("{")) > levels
}
