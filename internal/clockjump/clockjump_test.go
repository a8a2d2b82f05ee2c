package clockjump

import (
	"testing"
	"time"
)

func TestOnlyTheWallClockMoves(t *testing.T) {
	for _, start := range []time.Time{time.Now(), time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)} {
		before := By(start, 0)
		after := By(By(before, -3*time.Hour), time.Hour)
		if wall := time.Duration(after.UnixNano() - start.UnixNano()); wall != -2*time.Hour || after.Sub(before) != 0 {
			t.Errorf("the wall clock moved by %s, and the monotonic one by %s", wall, after.Sub(before))
		}
	}
}
