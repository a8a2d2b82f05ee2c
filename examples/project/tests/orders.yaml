tests:
  - name: an order waits for a late user
    pipeline: enriched_orders
    given:
      - source: orders
        rows:
          - &order {order_id: 1, ts: 2026-01-05T10:00:00Z, user_id: 7, amount: 19.90}
      - source: users
        at: 30s
        rows:
          - &ann {user_id: 7, username: ann, country: DE}
    expect:
      rows:
        - {order_id: 1, amount: 19.90, username: ann, region: EMEA}

  - name: an order does not wait for ever
    pipeline: enriched_orders
    given:
      - {source: orders, rows: [*order]}
      - {source: users, at: 1 hour, rows: [*ann]}
    expect:
      rows:
        - {order_id: 1, username: null, region: null}

  - name: a duplicate is dropped
    view: unique_orders
    given:
      - {source: orders, rows: [*order]}
      - {source: orders, at: 10s, rows: [*order, {<<: *order, order_id: 2}]}
    expect:
      rows: [{order_id: 1}, {order_id: 2}]
      counts: {duplicate: 1}

  - name: a bad amount is set aside, and the rest go on
    pipeline: large_orders
    given:
      - source: orders
        rows:
          - {<<: *order, amount: a lot}
          - {<<: *order, order_id: 2, amount: 999.99}
          - {<<: *order, order_id: 3, amount: 1000}
    expect:
      rows: [{order_id: 3}]
      dead_letters: [{source: orders, reason: a lot}]
