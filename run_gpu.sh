#!/usr/bin/env bash
# Usage: ./run_gpu.sh [DIR]
# Sets everything up, checks and tests the CUDA paths, runs the gpu suite into DIR and judges its goals.
# Its first step takes five minutes, and needs no set-up: PYTHONPATH=bench python3 -m loaderbench gpu
set -euo pipefail
out=$(realpath -m "${1:-$(dirname "$0")/results/gpu}")
cd "$(dirname "$0")"

./install.sh dev
status=0 # a step that fails should not cost the later ones their GPU
./install.sh dev loaderbench gpu --out "$out-check" || status=$?
((status < 2)) || exit $status # torch cannot use a GPU, and the command has said why; or it was interrupted
./run_tests.sh -n 0 tests/loading tests/graphs tests/contenders tests/diagnosis/test_profiler.py || status=$?
./run_benchmark.sh gpu --out "$out" || status=$?
./install.sh bench loaderbench check "$out" --goals
exit $status
