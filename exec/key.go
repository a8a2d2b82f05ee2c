package exec

import (
	"github.com/zeebo/xxh3"

	"braid/column"
	"braid/storage"
)

// key lists the columns of a batch that make up a key.
type key []int

// hash gives the hash of each row's key. It decides a row's shard, so it is a part
// of the stored format.
func (k key) hash(dst []uint64, b *column.Batch) []uint64 {
	dst = resize(dst, b.Rows)
	clear(dst)
	for _, c := range k {
		v := b.Columns[c]
		if v.Type.Kind.InWords() {
			for row, word := range v.Words {
				dst[row] = mix(dst[row] + uint64(word))
			}
			continue
		}
		for row := range dst {
			dst[row] = mix(dst[row] + xxh3.Hash(v.Bytes(row)))
		}
	}
	return dst
}

// mix is SplitMix64's step: a bijection in which every bit moves every other.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// shardOf uses a hash's high bits, and leaves the low ones to the shard's index.
func shardOf(hash uint64, shards int) int { return int(hash >> 32 * uint64(shards) >> 32) }

func (k key) hasNull(at ref) bool {
	for _, c := range k {
		if at.batch.Columns[c].IsNull(at.row) {
			return true
		}
	}
	return false
}

// encode appends a row's key as a table stores it.
func (k key) encode(dst []byte, at ref) []byte {
	for _, c := range k {
		dst = storage.AppendValue(dst, at.batch.Columns[c], at.row)
	}
	return dst
}

// text spells a row's key for a person.
func (k key) text(at ref) string {
	var text []byte
	for i, c := range k {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = at.batch.Columns[c].AppendJSON(text, at.row)
	}
	const longest = 60
	if runes := []rune(string(text)); len(runes) > longest {
		return string(runes[:longest]) + "…"
	}
	return string(text)
}

// probe is a row in search of others with its key, which has no NULL.
type probe struct {
	anyRow
	// key is encoded.
	key  []byte
	hash uint64
	time int64
}
