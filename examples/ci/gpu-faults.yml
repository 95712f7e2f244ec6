# Copy this to .github/workflows in your own repository, and change the two lines
# that build and run your program. It fails on any violation that is not in
# known.json. Make that file once, and commit it:
#
#   sputter sweep --write-baseline known.json -- ./engine -p Hello
name: GPU faults

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  sweep:
    # For Metal, use a macOS runner, and leave out the Vulkan step.
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/checkout@v6
        with:
          repository: sputter/sputter
          path: .sputter
      - uses: actions/setup-go@v6
        with:
          go-version-file: .sputter/go.mod
          cache-dependency-path: .sputter/go.sum
      - name: Install sputter
        run: go install -C .sputter ./cmd/sputter
      - name: Install a Vulkan driver that needs no GPU
        run: sudo apt-get update && sudo apt-get install --yes libvulkan-dev mesa-vulkan-drivers
      - name: Build your program
        run: make engine
      - name: Sweep
        run: >
          sputter sweep --baseline known.json
          --report bugs.md --html sweep.html --junit sweep.xml
          -- ./engine -p Hello
      - name: Show the findings
        if: failure() && hashFiles('bugs.md') != ''
        run: cat bugs.md >>"$GITHUB_STEP_SUMMARY"
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: sputter
          path: |
            bugs.md
            sweep.html
            sweep.xml
            sputter-findings
