package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"

	"braid/exec/tuple"
	"braid/storage"
)

// Expire drops every key that sorts before floor, with no write for each. Its caller never
// reads or puts those again, and says about how many bytes they had. It follows Save.
func (k *Keyed) Expire(floor []byte, size int) {
	k.failure = cmp.Or(k.failure, k.spilled.expire(floor))
	k.floor = floor
	k.memory.replaced += size
}

// ResumeExpiry takes the floor that was committed before the journal was read back.
func (k *Keyed) ResumeExpiry(floor []byte) {
	k.floor = floor
	for key, value := range k.memory.all {
		if k.hasExpired(key) {
			k.memory.replaced += len(key) + 1 + len(value)
		}
	}
}

func (k *Keyed) hasExpired(key []byte) bool { return bytes.Compare(key, k.floor) < 0 }

// Clear drops every key, as a part of the epoch.
func (k *Keyed) Clear() {
	k.failure = cmp.Or(k.failure, k.spilled.clear())
	k.memory = newMemtable(k.memory.grouped())
}

// Compact gives back the space of what was dropped or replaced, if that is much. It follows a commit.
func (k *Keyed) Compact() {
	if k.failure == nil {
		k.failure = k.compact()
	}
}

// HasSpilled reports whether a read may go to disk.
func (k *Keyed) HasSpilled() bool { return len(k.spilled.all) > 0 }

// ScanPrefixes is Scan for the rows whose first two bytes, as a number, are at least from and less than to.
func (k *Keyed) ScanPrefixes(group *tuple.Digest, from, to int, visit func(row *tuple.Digest, value []byte) error) error {
	err := k.memory.scan(group, func(row *tuple.Digest, value []byte) error {
		if prefix := int(binary.BigEndian.Uint16(row[:])); prefix < from || prefix >= to {
			return nil
		}
		return visit(row, value)
	})
	if err != nil || !k.HasSpilled() {
		return err
	}
	start := binary.BigEndian.AppendUint16(group[:len(group):len(group)], uint16(from))
	err = k.scanSpilled(group, start, func(row *tuple.Digest, value []byte) error {
		if int(binary.BigEndian.Uint16(row[:])) >= to {
			return storage.ErrStopScan
		}
		return visit(row, value)
	})
	if errors.Is(err, storage.ErrStopScan) {
		return nil
	}
	return err
}
