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
      - run: apt-get update && apt-get install --yes --no-install-recommends ca-certificates g++ git make python3-venv
      - uses: actions/checkout@v4
        with:
          submodules: true
      - id: version
        run: echo "commit=$(git -c safe.directory='*' rev-parse HEAD:third_party/tpcheck)" >> "$GITHUB_OUTPUT"
      - id: wheel
        uses: actions/cache/restore@v4
        with:
          path: third_party/tpcheck/dist
          key: tpcheck-${{ steps.version.outputs.commit }}
      - if: steps.wheel.outputs.cache-hit != 'true'
        run: make -C third_party/tpcheck wheel
      - if: steps.wheel.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: third_party/tpcheck/dist
          key: ${{ steps.wheel.outputs.cache-primary-key }}
      - name: Install
        run: |
          python3 -m venv /opt/tpcheck
          /opt/tpcheck/bin/pip install "$(echo third_party/tpcheck/dist/*.whl)[cuda]" triton
      - name: Check
        run: |
          status=0
          /opt/tpcheck/bin/tpcheck check kernels --baseline kernels/baseline.json --slack 2% \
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
