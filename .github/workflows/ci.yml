name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 0"

permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(github.event_name == 'schedule' && '["soak"]' || '["test", "demo", "dist"]') }}
    steps:
      - uses: actions/checkout@v4
      - name: Make room for the frameworks
        run: sudo rm -rf /usr/share/dotnet /usr/local/lib/android
      - if: matrix.target != 'dist'
        run: make ${{ matrix.target }}
      - if: matrix.target == 'test'
        name: The tests that become another user
        run: sudo -E ~/.cache/floodmark/job/bin/pytest tests/test_unharmed_ledger.py
      - if: matrix.target == 'dist'
        name: make dist, on a C library old enough for manylinux_2_34
        run: docker run -v "$PWD:/src" -w /src debian:12 sh -c 'apt-get update && apt-get install -y make && make dist'
      - if: matrix.target == 'dist'
        uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
