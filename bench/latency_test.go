package main

import (
	"testing"
	"time"
)

func TestLatencyEndsWithTheInsertThatStampedTheRow(t *testing.T) {
	const ms = time.Millisecond
	at := time.UnixMilli
	inserts := []insert{{at(20), at(25)}, {at(40), at(70)}}
	rows := []delivery{{at(10), at(22)}, {at(15), at(25)}, {at(18), at(41)}}
	want := latency{Whole: percentiles{15 * ms, 52 * ms}, Before: percentiles{10 * ms, 22 * ms}, ClickHouse: percentiles{5 * ms, 30 * ms}}
	if got, err := latencyOf(rows, inserts); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for _, stamp := range []int64{19, 30, 71} {
		if _, err := latencyOf([]delivery{{at(0), at(stamp)}}, inserts); err == nil {
			t.Errorf("a stamp at %d, outside every INSERT, gives no error", stamp)
		}
	}
}
