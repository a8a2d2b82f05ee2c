package storage

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"

	"github.com/cockroachdb/pebble/v2"
)

// Replica is this machine's copy of a slot: the part of a pipeline's state that a cluster
// moves as one. It has the keys of a pipeline, under an id of its own. One goroutine uses
// it, and none while it is open in Slots.
type Replica struct {
	// Mark is the changelog's own note of how far the copy has come. It is nil for one
	// that has nothing.
	Mark []byte

	store  *Store
	number int
	key    prefix
	space  prefix
	// replayed holds the writes since the last Save.
	replayed *pebble.Batch
}

// replicaID gives the id whose keys a replica has.
func replicaID(key []byte) []byte {
	id := bytes.Clone(key[:idSize])
	binary.BigEndian.PutUint16(id, binary.BigEndian.Uint16(id)^(binary.BigEndian.Uint16(key[idSize:])+1))
	return id
}

// SlotID is what Pipeline.ID gives for a slot of a state.
func SlotID(stateID string, slot int) string {
	id := make([]byte, idSize)
	_, _ = hex.Decode(id, []byte(stateID[:min(len(stateID), 2*idSize)])) // Replica refuses such an id
	return hex.EncodeToString(replicaID(binary.BigEndian.AppendUint16(id, uint16(slot))))
}

func (s *Store) replica(key []byte) (*Replica, error) {
	if len(key) != idSize+2 {
		return nil, fmt.Errorf("%w: the key of a replica", ErrCorrupt)
	}
	return &Replica{
		store: s, number: int(binary.BigEndian.Uint16(key[idSize:])),
		key: prefix{replicaSpace}.with(key...), space: prefix{pipelineSpace}.with(replicaID(key)...),
	}, nil
}

// Replica returns the copy of a state's slot. One that was left ahead of its changelog
// is emptied first.
func (s *Store) Replica(stateID string, number int) (*Replica, error) {
	if err := s.migrateToWrite(); err != nil {
		return nil, err
	}
	id, err := hex.DecodeString(stateID)
	if err != nil {
		return nil, fmt.Errorf("%w: the id of a state", ErrCorrupt)
	}
	r, err := s.replica(binary.BigEndian.AppendUint16(id, uint16(number)))
	if err != nil {
		return nil, err
	}
	r.Mark, _, err = s.get(nil, r.key)
	if err == nil && len(r.Mark) == 0 {
		err = r.Clear()
	}
	return r, err
}

// Replicas visits the copies that are here, which may be open meanwhile.
func (s *Store) Replicas(visit func(stateID string, number int, mark []byte)) error {
	return s.scan(prefix{replicaSpace}, nil, func(key, mark []byte) error {
		r, err := s.replica(key)
		if err == nil {
			visit(hex.EncodeToString(key[:idSize]), r.number, mark)
		}
		return err
	})
}

// Clear empties the copy.
func (r *Replica) Clear() error {
	return r.erase(func(b *pebble.Batch) error { return b.Set(r.key, nil, nil) })
}

// Drop removes the copy.
func (r *Replica) Drop() error {
	if err := r.erase(func(b *pebble.Batch) error { return b.Delete(r.key, nil) }); err != nil {
		return err
	}
	// No entry that names a file of the spool must come back in a crash.
	if err := r.store.db.LogData(nil, r.store.durably); err != nil {
		return err
	}
	_, err := r.store.openSpool(hex.EncodeToString(r.space[1:]), nil)
	return err
}

func (r *Replica) erase(also func(*pebble.Batch) error) error {
	batch := r.store.db.NewBatch()
	defer batch.Close()
	r.Mark, r.replayed = nil, nil
	if err := errors.Join(batch.DeleteRange(r.space, r.space.end(), nil), also(batch)); err != nil {
		return err
	}
	if err := r.store.db.Apply(batch, pebble.NoSync); err != nil {
		return err
	}
	return r.removeRuns()
}

// removeRuns has the index of cold rows built anew. Runs are no part of the changelog, and
// another machine's have the same names as these.
func (r *Replica) removeRuns() error {
	files := r.store.files
	parent := files.PathJoin(r.store.dir, indexDir)
	dir := files.PathJoin(parent, hex.EncodeToString(r.space[1:]))
	if names, err := listFolder(files, dir); len(names) == 0 {
		return err
	}
	// An older summary, which names them, must not come back in a crash.
	if err := r.store.db.LogData(nil, r.store.durably); err != nil {
		return err
	}
	return errors.Join(files.RemoveAll(dir), syncFolder(files, parent))
}

// Replay takes a write from the changelog, for the next Save.
func (r *Replica) Replay(w Write) error {
	if r.replayed == nil {
		r.replayed = r.store.db.NewBatch()
	}
	if w.Deleted {
		return r.replayed.Delete(r.space.with(w.Key...), nil)
	}
	return r.replayed.Set(r.space.with(w.Key...), w.Value, nil)
}

// Save applies the writes that were replayed, together with the mark that follows them.
func (r *Replica) Save(mark []byte) error {
	batch := r.replayed
	r.Mark, r.replayed = mark, nil
	if batch == nil {
		return r.store.db.Set(r.key, mark, pebble.NoSync)
	}
	defer batch.Close()
	if err := errors.Join(r.removeRuns(), batch.Set(r.key, mark, nil)); err != nil {
		return err
	}
	return r.store.db.Apply(batch, pebble.NoSync)
}

// Letters returns the dead letters of a copy that has been given only those.
func (r *Replica) Letters() Letters {
	return Letters{r.store, r.space.with(deadLetterSpace), letterMark{Next: math.MaxUint64}}
}
