#!/usr/bin/env bash
# Usage: ./run_gpu.sh [DIR]   Sets everything up, tests the CUDA paths, runs the gpu suite into DIR and judges its goals.
set -euo pipefail
out=$(realpath -m "${1:-$(dirname "$0")/results/gpu}")
cd "$(dirname "$0")"

./install.sh dev python -c '
import sys, torch
sys.exit(None if torch.cuda.is_available() else "torch finds no CUDA GPU. Run this on a machine with one.")'
./run_tests.sh -n 0 tests/loading tests/graphs tests/contenders tests/diagnosis/test_profiler.py
./run_benchmark.sh gpu --out "$out"
./install.sh bench loaderbench check "$out" --goals
