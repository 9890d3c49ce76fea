name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/run

  package:
    if: github.ref_type == 'tag'
    needs: check
    # The packages need a C library at least as new as the one that they were built with.
    runs-on: ubuntu-22.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/package
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: target/package/unstuck*
          if-no-files-found: error
