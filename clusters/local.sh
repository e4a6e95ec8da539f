#!/usr/bin/env bash
# A head on this machine, for `ray job submit`. `clusters/local.sh --stop` ends it.
# It listens on loopback only, with token authentication on. Versions are those of constraints.txt,
# which `make run` and `make test` install. Results go to --out, or under ~/ray_results/cwcf.
set -euo pipefail
# Jobs run in the folder where the head started.
cd "$(dirname "$0")/.."
exec .venv/bin/cwcf head "$@"
