package file

import (
	"bytes"
	"fmt"
)

// headSize is as much of a record as a dead letter keeps.
const headSize = 4 << 20

// oversized is what is kept of a record that is past its limit, while its end is looked
// for. The reader's position stays at its start, so a restart meets it again whole.
type oversized struct {
	start int64
	head  []byte
}

// passOver lets go of the next bytes, which begin or continue an oversized record.
func (r *reader) passOver(n int) {
	if r.oversized == nil {
		r.oversized = &oversized{r.lines.position, bytes.Clone(r.lines.rest()[:min(n, headSize)])}
	}
	r.lines.skip(n)
}

// passed counts the bytes of the record at hand that are no longer buffered.
func (r *reader) passed() int64 {
	if r.oversized == nil {
		return 0
	}
	return r.lines.position - r.oversized.start
}

// setAside adds the oversized record with its fault.
func (r *reader) setAside(out *batch, size, lines int64, fault error) {
	if lines > 1 {
		fault = fmt.Errorf("%w, and ends at line %d", fault, r.line+lines-1)
	}
	head := r.oversized.head
	out.add(head[:min(int64(len(head)), size)], r.line, fault)
	r.oversized = nil
}
