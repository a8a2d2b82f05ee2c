package main

import (
	"slices"
	"sync"
	"time"
)

const (
	windowColumns  = "toUnixTimestamp64Milli(window_start), toUnixTimestamp64Milli(window_end), "
	serviceColumns = windowColumns + "service, level, seen"
	sessionGap     = 10 * time.Second
)

func (d dataset) aggregates(s sizes) []workload {
	peers, logs, shop := []string{flinkName}, []feed{d.logFeed()}, d.shop()
	many := d
	many.logs = s.groups
	return []workload{
		{name: "tumble", query: "tumble", feeds: logs, columns: serviceColumns, peers: []string{flinkName, clickHouseName},
			want: sync.OnceValue(func() digest { return d.minuteCounts(time.Minute) })},
		{name: "hop", query: "hop", feeds: logs, columns: serviceColumns, peers: peers,
			want: sync.OnceValue(func() digest { return d.minuteCounts(time.Second) })},
		{name: "sessions", query: "sessions", feeds: logs, columns: windowColumns + "user_id, seen", peers: peers,
			want: sync.OnceValue(d.sessions)},
		{name: "sum", query: "sum", feeds: []feed{shop.orderFeed()}, columns: "customer_id, placed, total", peers: peers,
			want: sync.OnceValue(shop.totals), changing: true},
		{name: "groups", query: "groups", feeds: []feed{many.logFeed()}, columns: "trace_id, seen, latest",
			want: sync.OnceValue(many.traces), changing: true, memory: s.largeMemory, once: true},
	}
}

// hotKey has all logs in one group.
func (d dataset) hotKey(name string) workload {
	return workload{name: name, query: "hot", feeds: []feed{d.logFeed().asFiles()}, columns: windowColumns + "seen",
		want: sync.OnceValue(d.minuteTotals)}
}

// minuteCounts counts the logs of each service and level, in windows of a minute that start every slide.
func (d dataset) minuteCounts(slide time.Duration) (g digest) {
	type group struct {
		start          time.Time
		service, level string
	}
	slides, windows := map[group]int{}, map[group]int{}
	for i := range d.logs {
		l := d.log(i)
		slides[group{l.ts.Truncate(slide), l.service, l.level}]++
	}
	for s, seen := range slides {
		for back := time.Duration(0); back < time.Minute; back += slide {
			windows[group{s.start.Add(-back), s.service, s.level}] += seen
		}
	}
	for w, seen := range windows {
		g.add("%d|%d|%s|%s|%d", w.start.UnixMilli(), w.start.Add(time.Minute).UnixMilli(), w.service, w.level, seen)
	}
	return g
}

func (d dataset) minuteTotals() (g digest) {
	minutes := map[time.Time]int{}
	for i := range d.logs {
		minutes[d.log(i).ts.Truncate(time.Minute)]++
	}
	for start, seen := range minutes {
		g.add("%d|%d|%d", start.UnixMilli(), start.Add(time.Minute).UnixMilli(), seen)
	}
	return g
}

func (d dataset) sessions() (g digest) {
	timesOf, gap := make([][]int64, d.users), sessionGap.Milliseconds()
	for i := range d.logs {
		l := d.log(i)
		timesOf[l.userID] = append(timesOf[l.userID], l.ts.UnixMilli())
	}
	for user, times := range timesOf {
		slices.Sort(times)
		first := 0
		for i, t := range times {
			if i+1 == len(times) || times[i+1]-t > gap {
				g.add("%d|%d|%d|%d", times[first], t+gap, user, i+1-first)
				first = i + 1
			}
		}
	}
	return g
}

// traces has a group for each log, since no two share a trace.
func (d dataset) traces() digest {
	return digestOf(d.logs, func(g *digest, i int) { g.add("%s|1|%d", d.log(i).traceID, i) })
}

// totals counts and sums each customer's orders as they end.
func (s shop) totals() (g digest) {
	placed, cents := map[int]int{}, map[int]int{}
	for _, o := range s.lastOrders() {
		placed[o.customerID]++
		cents[o.customerID] += o.cents
	}
	for customer, n := range placed {
		g.add("%d|%d|%d", customer, n, cents[customer])
	}
	return g
}
