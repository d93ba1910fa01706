#!/usr/bin/env bash
# Usage: ./run_benchmark.sh [SUITE] [OPTIONS]   Sets everything up, then calls `loaderbench run`.
exec "$(dirname "$0")/install.sh" bench loaderbench run "$@"
