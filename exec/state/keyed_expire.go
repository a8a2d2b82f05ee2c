package state

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"braid/exec/tuple"
	"braid/storage"
)

// Expire drops every key that sorts before floor, with no write for each. Its caller never
// reads or puts those again, and says about how many bytes they had. It follows Save.
func (k *Keyed) Expire(floor []byte, size int) {
	if k.spilled {
		k.journal.DeleteEntries(k.floor, floor)
	}
	k.floor = floor
	k.memory.replaced += size
}

// ResumeExpiry takes the floor that was committed before the journal was read back.
func (k *Keyed) ResumeExpiry(floor []byte) {
	k.floor = floor
	if k.spilled {
		k.journal.DeleteEntries(nil, floor) // a spill while it was read did not know the floor
	}
	for key, value := range k.memory.all {
		if k.hasExpired(key) {
			k.memory.replaced += len(key) + 1 + len(value)
		}
	}
}

func (k *Keyed) hasExpired(key []byte) bool { return bytes.Compare(key, k.floor) < 0 }

// Clear drops every key, as a part of the epoch.
func (k *Keyed) Clear() {
	k.journal.Clear()
	k.memory, k.spilled, k.filter = newMemtable(k.memory.grouped()), false, spillFilter{}
}

// Compact gives back the space of what was dropped or replaced, if that is much. It follows a commit.
func (k *Keyed) Compact() {
	if k.failure == nil {
		k.failure = k.compact()
	}
}

// HasSpilled reports whether a read may go to disk.
func (k *Keyed) HasSpilled() bool { return k.spilled }

// ScanPrefixes is Scan for the rows whose first two bytes, as a number, are at least from and less than to.
func (k *Keyed) ScanPrefixes(group *tuple.Digest, from, to int, visit func(row *tuple.Digest, value []byte) error) error {
	err := k.memory.scan(group, func(row *tuple.Digest, value []byte) error {
		if prefix := int(binary.BigEndian.Uint16(row[:])); prefix < from || prefix >= to {
			return nil
		}
		return visit(row, value)
	})
	if err != nil || !k.spilled {
		return err
	}
	key, value, err := k.reader.Seek(binary.BigEndian.AppendUint16(group[:len(group):len(group)], uint16(from)))
	for ; bytes.HasPrefix(key, group[:]) && err == nil; key, value, err = k.reader.Next() {
		if len(key) != k.memory.keyLen {
			return fmt.Errorf("%w: the key of a table's row", storage.ErrCorrupt)
		}
		row := (*tuple.Digest)(key[len(group):])
		if int(binary.BigEndian.Uint16(row[:])) >= to {
			break
		}
		if _, replaced := k.memory.get(key); !replaced {
			if err := visit(row, value); err != nil {
				return err
			}
		}
	}
	return err
}
