tests:
  - name: a log waits for a late user
    pipeline: enriched_logs
    given:
      - source: logs
        rows:
          - {id: 1, ts: 2026-01-05T10:00:00Z, user_id: 7, msg: login}
      - source: users
        at: 20s
        rows:
          - {user_id: 7, username: ann}
    expect:
      rows:
        - {msg: login, username: ann}

  - name: a log that is sent twice is written once
    pipeline: enriched_logs
    given:
      - source: logs
        rows:
          - {id: 1, ts: 2026-01-05T10:00:00Z, user_id: 7, msg: login}
          - {id: 1, ts: 2026-01-05T10:00:00Z, user_id: 7, msg: login}
    expect:
      rows:
        - {msg: login, username: null}
      counts: {duplicate: 1}
