package window

import (
	"slices"
	"time"

	"braid/column"
	"braid/exec/accumulate"
	"braid/exec/nanos"
	"braid/exec/state"
	"braid/exec/tuple"
	"braid/storage"
)

// Under its digest, each key of a stage of sessions has
//
//	each value of the key, as storage.AppendValue has it
//	keyState.closed and keyState.timer
//	for each session: first, last less first, the length of its accumulators, and those
//
// in which numbers are as storage.AppendWord has them.

// findKeys sets keyNumbers for some rows, and reads the keys that the workspace lacks.
func (s *sessions) findKeys(keys []*column.Vector, rows []int32, hashes []uint64) error {
	s.keyNumbers = s.index.Find(keys, rows, hashes, s.keyNumbers[:0])
	first := int32(len(s.keys))
	s.digests = s.digests[:0]
	for key := first; int(key) < s.index.Len(); key++ {
		s.scratch = appendKey(s.scratch[:0], s.index.Keys, key)
		s.keys = append(s.keys, keyState{closed: nanos.Min, timer: nanos.Max, queued: nanos.Max, digest: tuple.DigestOf(s.scratch)})
		if s.stored.Kept.Rows > 0 {
			s.digests = append(s.digests, s.keys[key].digest[:]...)
		}
	}
	s.kept.Warm(s.digests)
	for key, rest := first, s.digests; len(rest) > 0; key, rest = key+1, rest[tuple.DigestLen:] {
		value, err := s.kept.Get(rest[:tuple.DigestLen])
		if len(value) > 0 && err == nil {
			err = s.readValue(&s.keys[key], value)
		}
		if err != nil {
			return err
		}
		s.queue(key)
	}
	return nil
}

func (s *sessions) readValue(k *keyState, value []byte) (err error) {
	k.from, k.value = int32(len(s.arena)), span{uint32(len(s.read)), uint32(len(value))}
	s.read = append(s.read, value...)
	k.closed, k.timer, s.arena, err = s.decode(value, k.value.from, s.arena)
	k.count = int32(len(s.arena)) - k.from
	k.room, k.storedCount = k.count, k.count
	return err
}

// decode appends the sessions of a stored value to a list. Their spans count from offset.
func (s *sessions) decode(value []byte, offset uint32, list []session) (closed, timer int64, _ []session, err error) {
	rest := s.skipKey(value)
	word := func() (w int64) {
		var encoded []byte
		encoded, rest = storage.CutValue(rest)
		return storage.WordOf(encoded)
	}
	closed, timer = word(), word()
	for len(rest) > 0 {
		first, length, size := word(), word(), word()
		if size <= 0 || size > int64(len(rest)) {
			return 0, 0, list, accumulate.ErrStored
		}
		list = append(list, session{first, first + length, span{offset + uint32(len(value)-len(rest)), uint32(size)}, notLoaded})
		rest = rest[size:]
	}
	if rest == nil {
		return 0, 0, list, accumulate.ErrStored
	}
	return closed, timer, list, nil
}

// storeKeys empties the workspace into the store, less what the watermark has freed.
func (s *sessions) storeKeys() error {
	defer s.reset()
	for _, group := range s.absorbed {
		if err := s.totals.Drop(group); err != nil {
			return err
		}
	}
	horizon := s.horizon()
	for key := range s.keys {
		if key%state.WarmRows == 0 {
			s.warm(s.keys[key:min(key+state.WarmRows, len(s.keys))])
		}
		if err := s.expire(&s.keys[key], horizon); err != nil {
			return err
		}
		if s.keys[key].changed {
			if err := s.storeKey(int32(key), horizon); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sessions) warm(keys []keyState) {
	s.digests = s.digests[:0]
	for i := range keys {
		s.digests = append(s.digests, keys[i].digest[:]...)
	}
	s.kept.Warm(s.digests)
}

func (s *sessions) storeKey(key int32, horizon int64) (err error) {
	k := &s.keys[key]
	old := s.bytesOf(k.value)
	if k.count == 0 && (k.closed == nanos.Min || k.closed+s.gap < horizon) {
		if len(old) > 0 {
			s.records.Replace(0, k.digest[:], old, nil)
		}
		return nil
	}
	queue := &s.expiring
	if k.count > 0 && !s.plan.Changes {
		queue = &s.closing
	}
	if due := s.timerOf(k); due < k.timer || (k.count > 0) != (k.storedCount > 0) {
		k.timer = due
		queue.unsaved.push(due, k.digest)
	}
	value := storage.AppendWord(storage.AppendWord(appendKey(s.scratch[:0], s.index.Keys, key), k.closed), k.timer)
	for _, x := range s.sessionsOf(k) {
		stored := s.bytesOf(x.stored)
		if x.group != notLoaded {
			s.accumulators, err = s.totals.Append(s.accumulators[:0], x.group)
			if err != nil {
				return err
			}
			stored = s.accumulators
		}
		value = storage.AppendWord(storage.AppendWord(value, x.first), x.last-x.first)
		value = append(storage.AppendWord(value, int64(len(stored))), stored...)
	}
	s.records.Replace(0, k.digest[:], old, value)
	s.scratch = value
	return nil
}

// timerOf rounds to a second, so that keys share their timers. One that closes a session must not
// be late, and the others should not be early.
func (s *sessions) timerOf(k *keyState) int64 {
	switch {
	case k.count == 0:
		return nanos.Add(nanos.Floor(k.closed+s.gap, time.Second), time.Second-1)
	case s.plan.Changes:
		return nanos.Add(nanos.Floor(s.arena[k.from].last+s.gap, time.Second), time.Second-1)
	}
	// One before the frontier would come straight back.
	end := s.arena[k.from].last + s.gap
	return max(nanos.Floor(end, time.Second), min(end, s.frontier))
}

// fire reads the keys whose timers are before a time, and calls handle after each few. It stores
// them again whenever they fill the memory.
func (s *sessions) fire(queue *timers, before int64, handle func() error) error {
	for start, size := s.used(), s.heldSize(); queue.earliest() < before; {
		if err := s.fireNext(queue, before); err != nil {
			return err
		}
		if err := handle(); err != nil {
			return err
		}
		if s.used()-start > s.workBytes() {
			start = 0
			if err := s.emptyWorkspace(size); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *workspace) used() int {
	return len(w.keys)*2*keyBytes + len(w.arena)*sessionBytes + 2*len(w.read)
}

// fireNext reads the keys of the earliest timers into the workspace.
func (s *sessions) fireNext(queue *timers, before int64) error {
	at, digests, err := queue.fire(before)
	if err != nil {
		return err
	}
	c := &s.chunk
	c.reset()
	s.kept.Warm(digests)
	for digest := range slices.Chunk(digests, tuple.DigestLen) {
		value, err := s.kept.Get(digest)
		if len(value) > 0 && err == nil {
			_, err = s.readKey(value)
		}
		if err != nil {
			return err
		}
	}
	c.hashes = s.key.Hash(c.hashes, c.keys)
	if err := s.findKeys(c.keys.Columns, s.counter.upTo(c.keys.Rows), c.hashes); err != nil {
		return err
	}
	for _, key := range s.keyNumbers {
		if k := &s.keys[key]; k.timer == at {
			k.timer, k.changed = nanos.Max, true
		}
	}
	return nil
}

// closeAll is for the end of the input. It keeps no key, so that it needs no memory for each. If a
// later run reads on, any row up to the last end is late.
func (s *sessions) closeAll() error {
	if len(s.keys) == 0 && s.stored.Kept.Rows == 0 {
		return nil
	}
	if err := s.closeBefore(nanos.Max); err != nil {
		return err
	}
	for key := range s.keys {
		if k := &s.keys[key]; k.storedCount > 0 {
			s.kept.Put(k.digest[:], nil)
		}
	}
	c := &s.chunk
	flush := func() error {
		defer c.reset()
		return s.writeDue(c.keys.Columns, c.totals)
	}
	c.reset()
	err := s.kept.All(func(_, value []byte) error {
		return s.visitStored(value, func(x *session) error {
			s.due, s.groups = append(s.due, dueSession{int32(c.keys.Rows - 1), s.boundsOf(x)}), append(s.groups, int32(c.totals.Len()-1))
			if len(s.due) < s.chunkGroups {
				return nil
			}
			return flush()
		})
	})
	if err != nil {
		return err
	}
	defer s.clear()
	return flush()
}

// visitStored adds each session of a stored value to chunk, with its key, and then visits it.
func (s *sessions) visitStored(value []byte, visit func(*session) error) (err error) {
	_, _, s.decoded, err = s.decode(value, 0, s.decoded[:0])
	for i := 0; i < len(s.decoded) && err == nil; i++ {
		x := &s.decoded[i]
		if _, err := s.readKey(value); err != nil {
			return err
		}
		if err := s.chunk.load(value[x.stored.from:][:x.stored.length]); err != nil {
			return err
		}
		err = visit(x)
	}
	return err
}

// clear drops every key.
func (s *sessions) clear() {
	s.reset()
	s.kept.Clear()
	s.pages.Clear()
	s.Store.DeleteEntries()
	s.closing.forget()
	s.expiring.forget()
	s.stored.Kept.Rows, s.stored.Kept.Bytes, s.stored.Pages.Bytes, s.stored.Floor = 0, 0, 0, s.stored.Written
}
