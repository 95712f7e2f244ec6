name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - uses: mamba-org/setup-micromamba@v3
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cache/sputter
            ~/.cache/sputter-ci
          key: tools-${{ hashFiles('.ci/*') }}
      - run: .ci/run
