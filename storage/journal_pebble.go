package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// pebblePages has each page of a run under its last key. Pebble puts values of that size in blob files,
// which its compactions do not copy.
type pebblePages struct {
	journal *Journal
	space   prefix
	// isEntries is set for run 0, which has a key for each record.
	isEntries bool
	batch     *pebble.Batch
	err       error
}

func (j *Journal) pebblePages(number uint64) *pebblePages {
	if number == 0 {
		return &pebblePages{journal: j, space: j.space.with(firstRunSpace), isEntries: true}
	}
	return &pebblePages{journal: j, space: j.space.with(pageSpace).numbered(number)}
}

// runsInPebble finds the numbers under which there are pages.
func (j *Journal) runsInPebble() (map[uint64]bool, error) {
	iter, err := j.task.store.db.NewIter(&pebble.IterOptions{LowerBound: j.space, UpperBound: j.listKey()})
	if err != nil {
		return nil, err
	}
	found := map[uint64]bool{}
	for valid := iter.First(); valid; {
		var number uint64
		if rest, ok := bytes.CutPrefix(iter.Key(), j.space.with(pageSpace)); ok && len(rest) >= 8 {
			number = binary.BigEndian.Uint64(rest)
		}
		space := j.pebblePages(number).space
		if !bytes.HasPrefix(iter.Key(), space) {
			return nil, errors.Join(fmt.Errorf("%w: the key of a table's page", ErrCorrupt), iter.Close())
		}
		found[number], valid = true, iter.SeekGE(space.end())
	}
	return found, iter.Close()
}

func (p *pebblePages) add(last, page []byte) {
	const batchBytes = 128 << 10
	if p.batch == nil {
		p.batch = p.journal.task.store.db.NewBatch()
	}
	p.err = errors.Join(p.err, p.batch.Set(p.space.with(last...), page, nil))
	if p.batch.Len() >= batchBytes {
		p.err = p.flush(false)
	}
}

func (p *pebblePages) flush(bool) error {
	batch := p.batch
	if batch == nil {
		return p.err
	}
	p.batch = nil
	defer batch.Close()
	if p.err != nil {
		return p.err
	}
	return p.journal.task.move(batch)
}

func (*pebblePages) list() {}

func (p *pebblePages) drop() error {
	return p.journal.task.writes.DeleteRange(p.space, p.space.end(), nil)
}

func (p *pebblePages) read() (PageReader, error) {
	iter, err := p.journal.task.store.db.NewIter(&pebble.IterOptions{LowerBound: p.space, UpperBound: p.space.end()})
	if err != nil {
		return nil, err
	}
	return &pebbleReader{pebblePages: p, iter: iter}, nil
}

type pebbleReader struct {
	*pebblePages
	iter iterator
	// key and record are scratch space.
	key, record []byte
}

func (r *pebbleReader) Seek(from []byte) (last, page []byte, err error) {
	r.key = append(append(r.key[:0], r.space...), from...)
	return r.page(r.iter.SeekGE(r.key))
}

func (r *pebbleReader) Next() (last, page []byte, err error) { return r.page(r.iter.Next()) }

func (r *pebbleReader) page(valid bool) (last, page []byte, err error) {
	if !valid {
		return nil, nil, r.iter.Error()
	}
	last = r.iter.Key()[len(r.space):]
	page, err = r.journal.task.store.valueOf(r.iter)
	if r.isEntries {
		r.record = append(binary.AppendUvarint(append(r.record[:0], last...), uint64(len(page))), page...)
		page = r.record
	}
	return last, page, err
}

func (r *pebbleReader) Close() error { return r.iter.Close() }
