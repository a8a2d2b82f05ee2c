package state

import (
	"bytes"
	"encoding/binary"
	"math"

	"braid/exec/tuple"
)

// memtable is the layer of Keyed that is in memory. Each put appends a record,
//
//	key len(value)[uvarint] value
//
// and the same bytes are the journal. A row costs no allocation, and gives the
// collector nothing to follow.
type memtable struct {
	keyLen int
	chunks [][]byte
	// nodes has one for each of so many keys, in blocks, so that growing copies none. They are numbered
	// from one, so that zero is none.
	nodes [][]memtableNode
	keys  int
	// byKey finds a key's node, and byGroup the first node of a group.
	byKey, byGroup nodeIndex
	// The records from savedOffset in chunk savedChunk on are not yet in the journal.
	savedChunk, savedOffset int
	// These count bytes: of the chunks, of all records, and of those that were replaced.
	reserved, written, replaced int
	upcoming                    upcoming
}

// memtableNode says where a key's newest record is.
type memtableNode struct {
	chunk, offset uint32
	// next is the next node of its group.
	next uint32
}

// unlinked is the next of a node that is in no group's list.
const unlinked = math.MaxUint32

func newMemtable(grouped bool) memtable {
	r := memtable{keyLen: tuple.DigestLen}
	if grouped {
		r.keyLen = 2 * tuple.DigestLen
	}
	return r
}

func (r *memtable) grouped() bool { return r.keyLen > tuple.DigestLen }

const blockNodes = 1024

func (r *memtable) node(number uint32) *memtableNode {
	return &r.nodes[(number-1)/blockNodes][(number-1)%blockNodes]
}

func (r *memtable) addNode() (number uint32) {
	if r.keys%blockNodes == 0 {
		r.nodes = append(r.nodes, make([]memtableNode, 0, min(r.keys, blockNodes)))
	}
	last := &r.nodes[len(r.nodes)-1]
	*last, r.keys = append(*last, memtableNode{next: unlinked}), r.keys+1
	return uint32(r.keys)
}

// record returns the bytes from the start of a node's record on.
func (r *memtable) record(node uint32) []byte {
	n := r.node(node)
	return r.chunks[n.chunk][n.offset:]
}

func (r *memtable) cutRecord(b []byte) (key, value, rest []byte, ok bool) {
	return cutRecord(b, r.keyLen)
}

func cutRecord(b []byte, keyLen int) (key, value, rest []byte, ok bool) {
	if len(b) <= keyLen {
		return nil, nil, nil, false
	}
	length, n := binary.Uvarint(b[keyLen:])
	rest = b[keyLen+max(n, 0):]
	if n <= 0 || length > uint64(len(rest)) {
		return nil, nil, nil, false
	}
	return b[:keyLen], rest[:length], rest[length:], true
}

func (r *memtable) value(node uint32) []byte {
	_, value, _, _ := r.cutRecord(r.record(node))
	return value
}

// get returns an empty value for a key that was deleted.
func (r *memtable) get(key []byte) (value []byte, found bool) {
	if r.keys == 0 {
		return nil, false
	}
	if slot := r.find(&r.byKey, key); slot.node != 0 {
		return r.value(slot.node), true
	}
	return nil, false
}

func (r *memtable) put(key, value []byte) {
	slot := r.claim(&r.byKey, key)
	if slot.node == 0 {
		slot.node = r.addNode()
	} else {
		r.replaced += len(key) + 1 + len(r.value(slot.node))
	}
	node := r.node(slot.node)
	node.chunk, node.offset = r.appendRecord(key, value)
	if len(value) > 0 && r.grouped() && node.next == unlinked {
		first := r.claim(&r.byGroup, key[:tuple.DigestLen])
		node.next, first.node = first.node, slot.node
	}
}

func (r *memtable) appendRecord(key, value []byte) (chunk, offset uint32) {
	const smallestChunk, largestChunk = 1 << 10, 256 << 10
	last, needed := len(r.chunks)-1, len(key)+binary.MaxVarintLen32+len(value)
	if last < 0 || cap(r.chunks[last])-len(r.chunks[last]) < needed {
		size := max(needed, min(max(r.reserved/2, smallestChunk), largestChunk))
		r.chunks, r.reserved, last = append(r.chunks, make([]byte, 0, size)), r.reserved+size, last+1
	}
	start := len(r.chunks[last])
	r.chunks[last] = append(binary.AppendUvarint(append(r.chunks[last], key...), uint64(len(value))), value...)
	r.written += len(r.chunks[last]) - start
	return uint32(last), uint32(start)
}

// scan visits the rows of a group. It takes the deleted ones that it meets out of the
// list, but for the first, by which the group is found.
func (r *memtable) scan(group *tuple.Digest, visit func(row *tuple.Digest, value []byte) error) error {
	if r.byGroup.used == 0 {
		return nil
	}
	var previous uint32
	for node := r.find(&r.byGroup, group[:]).node; node != 0; {
		key, value, _, _ := r.cutRecord(r.record(node))
		next := r.node(node).next
		if len(value) == 0 && previous != 0 {
			r.node(previous).next, r.node(node).next = next, unlinked
		} else {
			previous = node
		}
		if len(value) > 0 {
			if err := visit((*tuple.Digest)(key[tuple.DigestLen:]), value); err != nil {
				return err
			}
		}
		node = next
	}
	return nil
}

// all yields every key, the deleted ones too.
func (r *memtable) all(yield func(key, value []byte) bool) {
	for node := 1; node <= r.keys; node++ {
		if key, value, _, _ := r.cutRecord(r.record(uint32(node))); !yield(key, value) {
			return
		}
	}
}

// takeUnsaved visits the records that were put since the last call, a run at a time.
func (r *memtable) takeUnsaved(visit func(records []byte)) {
	for i := r.savedChunk; i < len(r.chunks); i++ {
		if i > r.savedChunk {
			r.savedOffset = 0
		}
		if records := r.chunks[i][r.savedOffset:]; len(records) > 0 {
			visit(records)
		}
		r.savedChunk, r.savedOffset = i, len(r.chunks[i])
	}
}

func (r *memtable) hasUnsaved() bool {
	last := len(r.chunks) - 1
	return last >= 0 && (r.savedChunk < last || r.savedOffset < len(r.chunks[last]))
}

func (r *memtable) size() int {
	return r.reserved + 12*r.keys + 8*(len(r.byKey.slots)+len(r.byGroup.slots)) + tuple.DigestLen*cap(r.upcoming.groups)
}

// nodeIndex is a hash table of nodes, by a prefix of their keys. It takes a quarter of
// the memory of a Go map, since the keys stay in the records.
type nodeIndex struct {
	slots []nodeSlot
	used  int
}

// nodeSlot is empty where node is zero.
type nodeSlot struct{ hash, node uint32 }

// hashOfDigests does not follow the keys' order, in which they come: that would pile
// them up in one part of a table that is still small.
func hashOfDigests(first, last *tuple.Digest) uint32 {
	return binary.LittleEndian.Uint32(first[8:])*0x9e3779b1 + binary.LittleEndian.Uint32(last[12:])
}

func hashOfPrefix(prefix []byte) uint32 {
	return hashOfDigests((*tuple.Digest)(prefix), (*tuple.Digest)(prefix[len(prefix)-tuple.DigestLen:]))
}

// warm reads the slots of some hashes, then their nodes, and then their records.
func (r *memtable) warm(x *nodeIndex, hashes []uint32) {
	if x.used == 0 {
		return
	}
	var slots [WarmRows]nodeSlot
	var nodes [WarmRows]memtableNode
	for i, hash := range hashes {
		slots[i] = x.slots[hash&uint32(len(x.slots)-1)]
	}
	found := 0
	for i, hash := range hashes {
		if slots[i].hash == hash && slots[i].node != 0 {
			nodes[found], found = *r.node(slots[i].node), found+1
		}
	}
	for _, n := range nodes[:found] {
		chunk := r.chunks[n.chunk]
		Prefetch(&chunk[n.offset])
		Prefetch(&chunk[min(int(n.offset)+cacheLine, len(chunk)-1)])
	}
}

// find returns the slot that has a prefix, or else the empty one for it.
func (r *memtable) find(x *nodeIndex, prefix []byte) *nodeSlot {
	hash, mask := hashOfPrefix(prefix), uint32(len(x.slots)-1)
	for i := hash; ; i++ {
		slot := &x.slots[i&mask]
		if slot.node == 0 || slot.hash == hash && bytes.HasPrefix(r.record(slot.node), prefix) {
			return slot
		}
	}
}

// claim is find for a caller that will fill the slot.
func (r *memtable) claim(x *nodeIndex, prefix []byte) *nodeSlot {
	if 4*x.used >= 3*len(x.slots) {
		x.grow()
	}
	slot := r.find(x, prefix)
	if slot.node == 0 {
		slot.hash = hashOfPrefix(prefix)
		x.used++
	}
	return slot
}

func (x *nodeIndex) grow() {
	old := x.slots
	x.slots = make([]nodeSlot, max(16, 2*len(old)))
	clear(x.slots) // a fresh page that is read before it is written faults twice
	mask := uint32(len(x.slots) - 1)
	for _, slot := range old {
		if slot.node == 0 {
			continue
		}
		i := slot.hash
		for x.slots[i&mask].node != 0 {
			i++
		}
		x.slots[i&mask] = slot
	}
}
