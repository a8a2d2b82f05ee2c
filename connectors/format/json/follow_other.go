//go:build !amd64

package json

import "braid/column"

var vectorized = false

func mayFollow([]byte) bool { return vectorized }

func followLabels(previous *label, _ []byte, i int, _ []located, _ []*column.Vector, _ *fieldSet) (last *label, end int, closed bool) {
	return previous, i, false
}

func followSteps(*step, []byte, int, []scanned) (last *step, end int) { return nil, 0 }

func appendScanned([]fieldShortcut, []int32, []scanned, []byte, []*column.Vector) fieldSet { return 0 }
