package clickhouse

import "golang.org/x/sys/cpu"

// Every processor with these also counts leading zeros.
var vectorized = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

func (e *lz4Encoder) putMatches(dst, src []byte) (out, done int) {
	if vectorized {
		return putMatchesAVX2(e, dst, src)
	}
	return e.putMatchesPortably(dst, src)
}

// putMatchesAVX2 gives the same as putMatchesPortably. dst must have lz4Room.
//
//go:noescape
func putMatchesAVX2(e *lz4Encoder, dst, src []byte) (out, done int)
