#!/usr/bin/env bash
# Runs the benchmark on the real driver if there is one: run.sh BUILD_FOLDER.
set -euo pipefail

BUILD=$(realpath "$1")
here=$(dirname "$(realpath "$0")")
# shellcheck source=tests/support/driver.bash
source "$here/../support/driver.bash"
scratch=$(mktemp -d)
trap 'stop_display; rm -rf "$scratch"' EXIT

choose_driver "$scratch"
start_display "$scratch"
if [[ $DRIVER == real ]]; then
    nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || true
else
    echo "No GPU here: the baselines are the simulated driver's, so only the added times mean much."
fi
"$PYTHON" "$here/bench.py" "$BUILD" "$DRIVER"
