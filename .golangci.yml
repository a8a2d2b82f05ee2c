version: "2"

run:
  build-tags: [invariants]
  allow-serial-runners: true

linters:
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # The import rules of docs/architecture.md. In each rule the longer prefix
      # wins, so "allow" lists the only parts of braid that a folder may import.
      rules:
        column:
          files: ["${base-path}/column/**", "!$test"]
          list-mode: lax
          deny: &braid [{pkg: braid/, desc: see the import rules in docs/architecture.md}]
        parser:
          files: ["${base-path}/parser/**", "!$test"]
          list-mode: lax
          allow: [braid/column]
          deny: *braid
        planner:
          files: ["${base-path}/planner/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/parser]
          deny: *braid
        storage:
          files: ["${base-path}/storage/**", "!$test"]
          list-mode: lax
          allow: [braid/column]
          deny: *braid
        exec:
          files: ["${base-path}/exec/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/exec, braid/planner, braid/storage]
          deny: *braid
        connectors:
          files: ["${base-path}/connectors/**", "!$test"]
          list-mode: lax
          allow: [braid/column, braid/connectors]
          deny: *braid
        cluster:
          files: ["${base-path}/cluster/**", "!$test"]
          list-mode: lax
          allow: [braid/connectors, braid/storage]
          deny: *braid
        api:
          files: ["${base-path}/api/**", "!$test"]
          list-mode: lax
          allow: [braid/column]
          deny: *braid
        engine:
          files: ["${base-path}/engine/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/cluster, braid/column, braid/connectors, braid/exec, braid/parser, braid/planner, braid/storage]
          deny: *braid
        project:
          files: ["${base-path}/project/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/parser, braid/planner]
          deny: *braid
        ways-in:
          files: ["${base-path}/repl/**", "${base-path}/server/**", "!$test"]
          list-mode: lax
          allow: [braid/api, braid/column, braid/internal/terminal, braid/parser, braid/planner, braid/repl, braid/server]
          deny: *braid
        pebble:
          files: ["!${base-path}/storage/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cockroachdb/pebble, desc: only storage knows Pebble}]
        tidb:
          files: ["!${base-path}/parser/**"]
          list-mode: lax
          deny: [{pkg: github.com/pingcap, desc: only parser knows the TiDB parser}]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [braid]
