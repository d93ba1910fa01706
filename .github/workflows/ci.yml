name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * 1" # nothing is pinned, so each Monday's run meets that week's releases

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - name: Install what FFCV and SPDL build against
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --no-install-recommends g++ pkg-config libopencv-dev libturbojpeg0-dev libgl1 ffmpeg
      - name: Lint, check types and test
        run: .ci/run
      - name: List the releases that were tested
        if: ${{ !cancelled() }}
        run: .venv/bin/python -m pip freeze

  # The kernels follow whichever Pillow is installed. Each of these computes differently from the next.
  older-pillow:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        pillow: ["10.2.0", "12.3.0", "13.0.0"]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install --editable ".[dev]" "pillow==${{ matrix.pillow }}"
      - run: pytest tests/transforms tests/data/jpeg

  # Hosted runners differ from one job to the next, so stored speeds are no baseline. Both commits run in this job.
  regression:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
      - run: pip install --editable ".[bench]"
      - name: Run both commits, then loaderbench check
        env:
          BASE: ${{ github.event.pull_request.base.sha || github.event.before || 'HEAD^' }}
        run: .ci/regression "$BASE"
      - name: Show the tables
        if: ${{ !cancelled() && hashFiles('runs/regression/head/report.md') != '' }}
        run: cat runs/regression/head/report.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: report
          path: runs/regression
