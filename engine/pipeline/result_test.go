package pipeline

import (
	"slices"
	"testing"

	"braid/planner/plan"
)

func TestBlockIsNearlyFullWhenAnotherRoundWouldOverfillIt(t *testing.T) {
	const rows = 1000
	e := &env{Spec: &Spec{Plan: &plan.Plan{Outputs: make([]plan.Output, 1)}, Config: Config{Memory: NewMemory(1 << 30)}}}
	for _, c := range []struct {
		name   string
		rounds []int
		// rowBytes is the size of a row, and want the first round after which the block is nearly full, or -1.
		rowBytes, want int
	}{
		{"by its rows", []int{300, 300, 300}, 1, 2},
		{"by its bytes", []int{150, 150, 150}, 2 * e.Config.Memory.blockBytes(1) / rows, 2},
		{"not while a round fits", []int{500, 200, 100, 0}, 1, -1},
		{"not after one round", []int{0, 700}, 1, -1},
	} {
		block := &unencoder{}
		r := &result{env: e, batchRows: rows, filling: &blockBuffer{Encoder: block}}
		got := slices.IndexFunc(c.rounds, func(added int) bool {
			block.rows, block.values = block.rows+added, append(block.values, make([]byte, added*c.rowBytes)...)
			return r.endRound()
		})
		if got != c.want {
			t.Errorf("%s: nearly full after round %d, want %d", c.name, got, c.want)
		}
	}
}
