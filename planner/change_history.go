package planner

import "slices"

// History is what a state keeps of the plans that it had before. A change rewrites no
// row: each is stored with the number of its layout, and is read through that.
type History struct {
	// Inputs has the earlier layouts of each side of each stage, and Output those of the
	// result. The layout in use has the number after the last.
	Inputs [][2][]Layout `json:",omitempty"`
	Output []Layout      `json:",omitempty"`
	// Rereads counts, for each source, the changes that have had it read again.
	Rereads []int `json:",omitempty"`
}

// Layout gives, for each value of a row as it was stored, its place among the values
// of today's rows, or Dropped.
type Layout []int

// Dropped is the place of a value that is no longer used.
const Dropped = -1

// Values lists the columns of an input that are not in its key.
func (in *Input) Values() (columns []int) {
	for c := range in.Flow.Columns {
		if !slices.Contains(in.Key, c) {
			columns = append(columns, c)
		}
	}
	return columns
}

// Layouts returns the earlier ones of a stage's side.
func (h History) Layouts(stage, side int) []Layout {
	if stage >= len(h.Inputs) {
		return nil
	}
	return h.Inputs[stage][side]
}

// RereadsOf returns a source's count.
func (h History) RereadsOf(source int) int {
	if source >= len(h.Rereads) {
		return 0
	}
	return h.Rereads[source]
}

// After returns the history of a state that has been through a change.
func (h History) After(c Change) History {
	next := History{Inputs: make([][2][]Layout, len(c.inputs)), Output: extended(h.Output, c.output)}
	for stage, sides := range c.inputs {
		for side, layout := range sides {
			next.Inputs[stage][side] = extended(h.Layouts(stage, side), layout)
		}
	}
	for source, again := range c.reread {
		if next.Rereads = append(next.Rereads, h.RereadsOf(source)); again {
			next.Rereads[source]++
		}
	}
	return next
}

// extended adds the layout that has just been replaced, unless that is nil, and leads
// the earlier ones through it.
func extended(earlier []Layout, last Layout) []Layout {
	if last == nil {
		return earlier
	}
	return append(mapSlice(earlier, func(old Layout) Layout {
		return mapSlice(old, func(place int) int {
			if place == Dropped {
				return Dropped
			}
			return last[place]
		})
	}), last)
}
