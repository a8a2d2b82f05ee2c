package main

import (
	"fmt"
	"sync"
	"time"
)

// shop is the history of two changing tables, where a customer has many orders.
// A key's records share a partition, as Debezium's do, and a delete has no value.
type shop struct {
	dataset
	orderRecords, customers int
}

// spilledMemory is too little for the state of the join.
const spilledMemory = 128 << 20

const shopColumns = "order_id, customer_id, toUnixTimestamp64Milli(placed), status, cents, name, region, tier"

func (d dataset) shop() shop {
	return shop{dataset: d, orderRecords: d.logs / 2, customers: d.logs / 30}
}

func (d dataset) tables() []workload {
	s := d.shop()
	join := workload{name: "tables", query: "tables", feeds: []feed{s.orderFeed(), s.customerFeed()}, columns: shopColumns,
		want: sync.OnceValue(s.joined), changing: true, peers: []string{flinkName, rocksDBName}}
	dashboard := join
	dashboard.name, dashboard.query, dashboard.peers = "tables/dashboard", "tables+mirrors", nil
	dashboard.measure, dashboard.once = braid.measureDashboard, true
	spilled := join
	spilled.name, spilled.memory, spilled.peers = "tables/spilled", spilledMemory, nil
	return []workload{join, spilled, dashboard}
}

type orderRow struct {
	id, customerID, cents int
	placed                time.Time
	status                string
	deleted               bool
}

// order gives record i. Of twenty, sixteen are new orders, three update an earlier one
// and one deletes it. One update in ten moves the order to another customer.
func (s shop) order(i int) orderRow {
	r, id := diceFor(forOrder, i), i/20*16+i%20
	isChange := i%20 >= 16
	if isChange {
		id = r.below(i/20*16 + 16)
	}
	first := diceFor(forOrder, -1-id)
	o := orderRow{id: id, customerID: first.below(s.customers), cents: 100 + first.below(50_000), status: "placed",
		placed:  s.start.Add(time.Duration(id-s.orderRecords) * 2 * time.Second),
		deleted: i%20 == 19}
	if isChange {
		o.status = r.pick("paid", "shipped", "returned")
		if r.below(10) == 0 {
			o.customerID = r.below(s.customers)
		}
	}
	return o
}

func (s shop) orderFeed() feed {
	f := s.feed("orders", "ORDERS", func(i int) (key, value []byte) {
		o := s.order(i)
		if !o.deleted {
			value = fmt.Appendf(nil, `{"order_id":%d,"customer_id":%d,"placed":"%s","status":"%s","cents":%d}`,
				o.id, o.customerID, o.placed.Format(timeLayout), o.status, o.cents)
		}
		return fmt.Appendf(nil, `{"order_id":%d}`, o.id), value
	})
	f.rows, f.partitionKey = s.orderRecords, func(i int) int { return s.order(i).id }
	return f
}

type customerRow struct {
	id                 int
	name, region, tier string
	deleted            bool
}

// customerRecords is one for each customer, and then half as many changes.
func (s shop) customerRecords() int { return s.customers * 3 / 2 }

// customer gives record i. One change in ten is a delete.
func (s shop) customer(i int) customerRow {
	r, c := diceFor(forCustomer, i), customerRow{id: i}
	if i >= s.customers {
		c.id, c.deleted = r.below(s.customers), isTenth(i)
	}
	c.name, c.region, c.tier = fmt.Sprintf("customer_%d", c.id), r.pick(regions...), r.pick("free", "free", "plus", "business")
	return c
}

func (s shop) customerFeed() feed {
	f := s.feed("customers", "CUSTOMERS", func(i int) (key, value []byte) {
		c := s.customer(i)
		if !c.deleted {
			value = fmt.Appendf(nil, `{"customer_id":%d,"name":"%s","region":"%s","tier":"%s"}`, c.id, c.name, c.region, c.tier)
		}
		return fmt.Appendf(nil, `{"customer_id":%d}`, c.id), value
	})
	f.rows, f.partitionKey = s.customerRecords(), func(i int) int { return s.customer(i).id }
	f.sent = func(i int) time.Time { return s.logSent(i * s.orderRecords / s.customerRecords()) }
	return f
}

// lastOrders gives the orders that are left at the end, by id.
func (s shop) lastOrders() map[int]orderRow {
	orders := map[int]orderRow{}
	for i := range s.orderRecords {
		if o := s.order(i); o.deleted {
			delete(orders, o.id)
		} else {
			orders[o.id] = o
		}
	}
	return orders
}

// joined sums up the join of the two tables as they end.
func (s shop) joined() (g digest) {
	customers := map[int]customerRow{}
	for i := range s.customerRecords() {
		c := s.customer(i)
		customers[c.id] = c
	}
	for _, o := range s.lastOrders() {
		if c := customers[o.customerID]; !c.deleted {
			g.add("%d|%d|%d|%s|%d|%s|%s|%s", o.id, c.id, o.placed.UnixMilli(), o.status, o.cents, c.name, c.region, c.tier)
		}
	}
	return g
}
