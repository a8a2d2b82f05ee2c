package json

import (
	"math"
	"slices"

	"braid/column"
	"braid/column/jsonscan"
)

// A template is a record's text with its values cut out. For the paths $.id and $.user.name:
//
//	{"id":□,"tags":□,"user":{"name":□,"age":□}}
//
// A record that has just this text, and a valid value in each gap, has its fields in the same
// gaps. So it is read with no look at its names or its nesting. Templates are learned from records
// that were read the long way, which is also the way of any record that fits none.
//
// They form a tree of steps, in which those that begin alike share their first steps.
type templates struct {
	first *step
	steps int
	// values has those of the record at hand, after one that is always missing.
	values []scanned
	// shortcuts has an element for each of the first fields.
	shortcuts []fieldShortcut
	// debt rises with each record that fits no template, and falls with each that does.
	debt int
	// pause is the number of records for which none is tried.
	pause int
	draft
}

// step is a piece of a template's text, and the gap that may follow it.
type step struct {
	text [maxFollowedLabel]byte
	// next is nil at a template's end. other is the step to try if the text differs.
	next, other *step
	// value is the gap's index in templates.values, or zero for no gap.
	value int32
	size  uint8
	// length is that of the gap's last value, and repeats says how many before it had the same.
	length, repeats int64 //nolint:unused // by the assembly
	// sources, at a template's end, has the index of each field's value.
	sources []int32
}

// steadyRepeats is where a gap's length is worth guessing.
const steadyRepeats = 6 //nolint:unused // by the assembly

type scanned struct {
	located
	// magnitude is that of an integer, or 1 for true. It has all bits set where it is not known.
	magnitude uint64
}

type fieldShortcut struct {
	shortcut
	nullable bool
}

// Records that keep missing, as where names are data, end the use of templates for a while.
const (
	missDebt = 4
	maxDebt  = 256 * missDebt
	maxSteps = 4096
	// maxBranches is how many steps may be tried in turn at one place.
	maxBranches = 32
	// pausedRecords makes the cost of learning anew a few nanoseconds for each record.
	pausedRecords = 1 << 16
)

// decodeByTemplate appends a record's one row, if it fits a template.
func (d *Decoder) decodeByTemplate(data []byte, out *column.Batch) (fits bool, _ error) {
	t := &d.templates
	s, i := followSteps(t.first, data, 0, t.values)
	for s != nil && s.next != nil {
		end, ok := t.values[s.value].scan(data, i)
		if !ok {
			return false, nil
		}
		s, i = followSteps(s.next, data, end, t.values)
	}
	if s == nil || jsonscan.SkipSpace(data, i) < len(data) {
		return false, nil
	}
	t.debt = max(0, t.debt-1)
	columns := out.Columns[:len(d.readers)]
	appended := appendScanned(t.shortcuts, s.sources, t.values, data, columns)
	d.taken = math.MaxUint64
	for i := appended.nextAbsent(0); i < len(columns); i = appended.nextAbsent(i + 1) {
		r, v, at := &d.readers[i], columns[i], &t.values[s.sources[i]]
		text := data[at.start:at.end]
		if at.kind == plainString && r.takesTime(v, text) {
			continue
		}
		if err := d.appendValue(v, i, text, at.kind); err != nil {
			return true, d.abandon(out, out.Rows, err)
		}
		if v.Type.Kind == column.String && at.kind > null {
			d.taken &^= 1 << uint(i)
		}
	}
	out.Rows++
	return true, nil
}

// scan takes a value at which followSteps has stopped.
func (s *scanned) scan(data []byte, start int) (end int, ok bool) {
	end, k, want := jsonscan.Value(data, start)
	*s = scanned{located{start: int32(start), end: int32(end), kind: k}, math.MaxUint64}
	if k == plainString {
		s.kind = mixedString // It may be a placeholder, which must take no shortcut.
	}
	// The scan has not counted the objects around the value, of which there are at most maxTemplateDepth.
	return end, want == jsonscan.Nothing && (k < array || !mayNest(data[start:end], jsonscan.MaxDepth-maxTemplateDepth))
}

// noteMiss follows a record that fitted no template, and has been read the long way.
func (d *Decoder) noteMiss(data []byte, isRow bool) {
	t := &d.templates
	t.debt += missDebt
	if t.debt > maxDebt || t.steps > maxSteps {
		t.first, t.steps, t.debt, t.pause = nil, 0, 0, pausedRecords
	} else if isRow && d.draftTemplate(data) {
		t.add(data)
	}
}

// add puts the draft, which was made from data, in the tree.
func (t *templates) add(data []byte) {
	link, from := &t.first, 0
	var last *step
	for i, g := range append(t.gaps, gap{t.end, t.end}) {
		for from < g.start {
			piece := step{size: uint8(min(g.start-from, maxFollowedLabel))}
			from += copy(piece.text[:], data[from:g.start])
			if from == g.start && i < len(t.gaps) {
				piece.value = int32(i + 1)
			}
			last = t.findOrAdd(link, piece)
			if last == nil {
				return
			}
			link = &last.next
		}
		from = g.end
	}
	last.sources = slices.Clone(t.sources)
	if len(t.values) <= len(t.gaps) {
		t.values = make([]scanned, 1+len(t.gaps))
	}
}

// findOrAdd looks for a step among those that may come next. It gives nil where they are too many.
func (t *templates) findOrAdd(link **step, wanted step) *step {
	for range maxBranches {
		if *link == nil {
			*link, t.steps = new(wanted), t.steps+1
		}
		if s := *link; s.text == wanted.text && s.value == wanted.value {
			return s
		}
		link = &(*link).other
	}
	return nil
}
