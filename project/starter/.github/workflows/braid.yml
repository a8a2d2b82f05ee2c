# Checks and tests each change, shows its plan, and applies it once it is on main.
name: braid
on:
  pull_request:
  push:
    branches: [main]

concurrency: braid-${{ github.ref }}

jobs:
  braid:
    # A runner that has braid installed and can reach the server.
    runs-on: self-hosted
    env:
      BRAID_ENV: prod
      BRAID_TOKEN: ${{ secrets.BRAID_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - run: braid check
      - run: braid test --junit junit.xml
      - run: braid plan
      # A reset or a removal stops here, until a person passes --reset or --prune.
      - run: braid apply --yes
        if: github.event_name == 'push'
