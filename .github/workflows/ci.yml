name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - name: Install what FFCV and SPDL build against
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq --no-install-recommends g++ pkg-config libopencv-dev libturbojpeg0-dev libgl1 ffmpeg
      - name: Lint, check types and test
        run: .ci/run

  # Hosted runners differ from one job to the next, so stored speeds are no baseline. Both commits run in this job.
  regression:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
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
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: runs/regression
