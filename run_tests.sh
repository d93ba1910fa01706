#!/usr/bin/env bash
# Usage: ./run_tests.sh [PYTEST OPTIONS]   Sets everything up, then calls pytest on two processes.
# Without options it leaves out the tests marked `long`. `./run_tests.sh tests` runs them all.
(($#)) || set -- -m "not long"
export OMP_WAIT_POLICY=PASSIVE # or torch's idle threads spin on the core that the other process needs
cd "$(dirname "$0")" && exec ./install.sh dev python -m pytest -n 2 "$@"
