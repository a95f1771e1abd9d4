# A gate for the programs under kernels/. Copy it to .github/workflows/. It expects tpcheck as a submodule in
# third_party/tpcheck, and a baseline from `tpcheck check kernels --json kernels/baseline.json`.
name: numerics
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  security-events: write
jobs:
  tpcheck:
    runs-on: ubuntu-latest
    container: debian:12
    defaults:
      run:
        shell: bash
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/cache@v4
        with:
          path: ~/.cache/ccache
          key: tpcheck-${{ hashFiles('third_party/tpcheck/CMakeLists.txt') }}
      - run: make -C third_party/tpcheck dependencies build
      - name: Check
        run: |
          status=0
          third_party/tpcheck/build/tpcheck check kernels --baseline kernels/baseline.json --slack 2% \
            --json reports/report.json --junit reports/junit.xml --sarif reports/report.sarif \
            --markdown reports/summary.md --out reports/cases || status=$?
          cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - if: ${{ !cancelled() }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: reports/report.sarif
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: tpcheck
          path: reports
