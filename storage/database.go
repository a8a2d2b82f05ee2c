package storage

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// database is Pebble, which it can close and open again between two uses. Nothing else gives
// back the memory of its memtables: once they have grown, Pebble keeps two of the full size.
type database struct {
	// inUse is held for reading by each call, and by each iterator until it is closed. Nothing
	// ever waits to hold it for writing, so its readers may nest.
	inUse   sync.RWMutex
	pebble  *pebble.DB
	dir     string
	options *pebble.Options
}

func openDatabase(dir string, options *pebble.Options) (_ *database, err error) {
	d := &database{dir: dir, options: options}
	d.pebble, err = pebble.Open(dir, options)
	if err != nil {
		return nil, err
	}
	// Pebble holds on to the logs that it has replayed. Those of a larger budget would not fit this one.
	if flushed := d.pebble.Metrics().Levels[0]; flushed.TableBytesFlushed+flushed.BlobBytesFlushed > 2*options.MemTableSize {
		err = d.reopen()
	}
	return d, err
}

// Rest gives back the memory that writes and reads have left in Pebble. It returns false where the
// store is in use, and should be asked again later. It must not run beside Close.
func (s *Store) Rest() (done bool) {
	const fewBytes, leastRoom = 4 << 20, 256 << 20
	d := s.db
	if !d.inUse.TryLock() {
		return false
	}
	defer d.inUse.Unlock()
	// A write to a full disk would end the process.
	m := d.pebble.Metrics()
	if room, known := s.room(); known && room.Free < leastRoom || m.MemTable.Size+m.MemTable.ZombieSize+uint64(m.BlockCache.Size) < fewBytes {
		return true
	}
	// Without the flush, opening would replay the log into memtables of the same size.
	err := d.pebble.Flush()
	if err == nil && d.pebble.Metrics().Compact.NumInProgress > 0 {
		return false // closing would wait for it, and every pipeline for that
	} else if err == nil {
		err = d.reopen()
	}
	if err != nil {
		s.guard.stop(fmt.Errorf("the store in %s has failed: %w. Run braid again, which goes on from the last commit", s.dir, err))
	}
	return true
}

func (d *database) reopen() error {
	if err := d.pebble.Close(); err != nil {
		return err
	}
	reopened, err := pebble.Open(d.dir, d.options)
	if err == nil {
		d.pebble = reopened
	}
	return err
}

func (d *database) Close() error { return d.pebble.Close() }

// use runs a call of Pebble's.
func (d *database) use(call func(*pebble.DB) error) error {
	d.inUse.RLock()
	defer d.inUse.RUnlock()
	return call(d.pebble)
}

// NewBatch returns one that belongs to no database, and so outlasts a reopening. It is committed
// by Apply, and never by its own Commit.
func (*database) NewBatch(options ...pebble.BatchOption) *pebble.Batch {
	return (*pebble.DB)(nil).NewBatch(options...)
}

func (d *database) Apply(batch *pebble.Batch, o *pebble.WriteOptions) error {
	return d.use(func(db *pebble.DB) error { return db.Apply(batch, o) })
}

func (d *database) Set(key, value []byte, o *pebble.WriteOptions) error {
	return d.use(func(db *pebble.DB) error { return db.Set(key, value, o) })
}

func (d *database) Delete(key []byte, o *pebble.WriteOptions) error {
	return d.use(func(db *pebble.DB) error { return db.Delete(key, o) })
}

func (d *database) DeleteRange(from, to []byte, o *pebble.WriteOptions) error {
	return d.use(func(db *pebble.DB) error { return db.DeleteRange(from, to, o) })
}

func (d *database) LogData(data []byte, o *pebble.WriteOptions) error {
	return d.use(func(db *pebble.DB) error { return db.LogData(data, o) })
}

func (d *database) Compact(ctx context.Context, from, to []byte, parallel bool) error {
	return d.use(func(db *pebble.DB) error { return db.Compact(ctx, from, to, parallel) })
}

func (d *database) Checkpoint(dir string, options ...pebble.CheckpointOption) error {
	return d.use(func(db *pebble.DB) error { return db.Checkpoint(dir, options...) })
}

// get appends the value under key to dst.
func (d *database) get(dst, key []byte) (_ []byte, found bool, err error) {
	err = d.use(func(db *pebble.DB) error {
		stored, closer, err := db.Get(key)
		if errors.Is(err, pebble.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		dst, found = append(dst, stored...), true
		return closer.Close()
	})
	return dst, found, err
}

// iterator keeps its database in use until it is closed.
type iterator struct {
	*pebble.Iterator
	db *database
}

func (d *database) NewIter(options *pebble.IterOptions) (iterator, error) {
	d.inUse.RLock()
	iter, err := d.pebble.NewIter(options)
	if err != nil {
		d.inUse.RUnlock()
		return iterator{}, err
	}
	return iterator{iter, d}, nil
}

func (i iterator) Close() error {
	defer i.db.inUse.RUnlock()
	return i.Iterator.Close()
}
