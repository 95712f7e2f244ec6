# The searches that are too long for each commit, spread over eight machines. A
# shard that fails keeps its reports and its shrunk scenarios as an artifact.
name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  explore:
    name: ${{ matrix.search }} ${{ matrix.shard }}/8
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        search: [sweep, fuzz]
        shard: [1, 2, 3, 4, 5, 6, 7, 8]
        include:
          - search: sweep
            flags: --exhaustive
          - search: fuzz
            flags: --for 10m --seed ${{ github.run_id }}
    env:
      CGO_ENABLED: "0"
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go install ./cmd/sputter
      - name: Search
        run: |
          mkdir reports
          sputter ${{ matrix.search }} ${{ matrix.flags }} --target engine,server --shard ${{ matrix.shard }}/8 \
            --junit reports/junit.xml --html reports/index.html --out reports/findings
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.search }}-${{ matrix.shard }}
          path: reports
