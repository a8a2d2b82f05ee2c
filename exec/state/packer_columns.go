package state

import (
	"slices"
	"sync"

	"braid/column"
	"braid/exec/tuple"
	"braid/storage"
)

// Many rows are packed and unpacked a column at a time. Each loop then has one type, so its branches
// are predictable and its misses of the processor's cache overlap.

// runRows is how many rows go together: few enough that they stay in the nearest cache.
const runRows = 128

// firstLayout is the word zero, as a packed row has it.
const firstLayout = 1

// packBuffers are shared, so that the one at hand is in the cache.
var packBuffers = sync.Pool{New: func() any { return new([]byte) }}

// packAll is Pack for some rows of a batch. It hands take each one's place in rows, and its bytes,
// which are stale once take returns.
func (p *Packer) packAll(batch *column.Batch, rows []int32, take func(i int, row []byte)) {
	buffer := packBuffers.Get().(*[]byte)
	defer packBuffers.Put(buffer)
	var starts, ends [runRows]int
	for done := 0; done < len(rows); done += runRows {
		run := rows[done:min(done+runRows, len(rows))]
		p.packRun(buffer, starts[:len(run)], ends[:len(run)], batch, run)
		for i := range run {
			take(done+i, (*buffer)[starts[i]:ends[i]])
		}
	}
}

// packRun gives each row more room in the buffer than it can need, and notes which part it has filled.
func (p *Packer) packRun(buffer *[]byte, starts, ends []int, batch *column.Batch, rows []int32) {
	var few [32]*column.Vector
	vectors, t := few[:0], tuple.SystemOf(batch)
	for _, c := range p.Key {
		vectors = append(vectors, batch.Columns[c])
	}
	if !p.KeysOnly {
		for _, c := range p.values {
			vectors = append(vectors, batch.Columns[c])
		}
		vectors = append(vectors, t.Origin, t.Offset, t.Late)
	}
	clear(ends)
	for _, v := range vectors {
		storage.AddSizes(ends, v, rows)
	}
	size := 0
	for i, bytes := range ends {
		starts[i], ends[i] = size, size
		size += bytes + (len(vectors)+1)*storage.ValueOverhead + storage.WriteSlack
	}
	out := slices.Grow((*buffer)[:0], size)[:size]
	for n, v := range vectors {
		if n == len(p.Key) {
			for i, end := range ends {
				ends[i] = len(storage.AppendWord(out[:end], int64(len(p.earlier))))
			}
		}
		storage.WriteColumn(out, ends, v, rows)
	}
	*buffer = out
}

// unpackAll is Unpack and unpackSystem for many rows, with no system columns if t is nil.
func (p *Packer) unpackAll(all []PackedRow, to []*column.Vector, t *tuple.System) (ok bool) {
	var buffer [runRows][]byte
	for rows := range slices.Chunk(all, len(buffer)) {
		rests := buffer[:len(rows)]
		for i := range rows {
			rests[i] = rows[i].Bytes
		}
		if !p.unpackColumns(rests, to) {
			return false
		} else if t == nil {
			continue
		}
		for i := range rows {
			t.Time.AppendWord(rows[i].Time)
		}
		if !storage.ReadColumn(rests, t.Origin) || !storage.ReadColumn(rests, t.Offset) || !storage.ReadColumn(rests, t.Late) {
			return false
		}
	}
	return true
}

// unpackColumns cuts each row to what Unpack would return.
func (p *Packer) unpackColumns(rows [][]byte, to []*column.Vector) (ok bool) {
	if !p.isUniform {
		for i, row := range rows {
			rows[i] = p.Unpack(row, to)
		}
		return !slices.ContainsFunc(rows, func(rest []byte) bool { return rest == nil })
	}
	for _, c := range p.Key {
		if !storage.ReadColumn(rows, to[c]) {
			return false
		}
	}
	for i, row := range rows {
		if len(row) == 0 || row[0] != firstLayout {
			return false
		}
		rows[i] = row[1:]
	}
	for _, c := range p.values {
		if !storage.ReadColumn(rows, to[c]) {
			return false
		}
	}
	return true
}
