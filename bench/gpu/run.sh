#!/usr/bin/env bash
# usage: bench/gpu/run.sh DATA [STAGE...]
# Packs the kit for this machine's GPU and runs it here. The results are left in build-gpu/results.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=$here/../../build-gpu
data=${1:?usage: bench/gpu/run.sh DATA [STAGE...]}

capability=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader --id=0)
CUDAARCHS=${capability/./} "$here/pack.sh" "$data" "$build/kit"
exec "$build/kit/run.sh" "$build/results" "${@:2}"
