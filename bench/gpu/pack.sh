#!/usr/bin/env bash
# usage: bench/gpu/pack.sh [--minilm] [--build BUILD] DATA FOLDER
# Makes FOLDER a kit that tests and measures the CUDA back end on a machine without a network; see docs/gpu.md.
#   DATA      holds banking77/, sst2/ and tokenizer-bert/
#   --minilm  the kit for a second trip, with MiniLM's weights in place of the tests and the benchmarks. It needs
#             huggingface_hub, safetensors and numpy in $PYTHON
#   --build   take the programs that BUILD has, and build nothing. Otherwise they are built in build-gpu/, for compute
#             capability 9.0 or $CUDAARCHS
set -euo pipefail
# shellcheck source=packaging/setup.sh
source "$(dirname "$0")/../../packaging/setup.sh"
here=$root/bench/gpu

die() {
  echo "error: $*" >&2
  exit 2
}

minilm=false
built=
while [[ ${1:-} == --* ]]; do
  case $1 in
    --minilm) minilm=true ;;
    --build) built=${2:?--build needs a folder} && shift ;;
    *) die "there is no option $1" ;;
  esac
  shift
done
[[ $# == 2 ]] || die "usage: bench/gpu/pack.sh [--minilm] [--build BUILD] DATA FOLDER"
data=$1
folder=$2

# A GPU machine takes 64 MiB, of which the repository has its share.
if $minilm; then
  limit_mib=56
  targets=(classify_text)
  programs=(examples/classify_text)
  files=(banking77/{train.csv,test.csv})
else
  limit_mib=45
  targets=(classify_text cuda_tests bench_gpu_steps bench_gpu_kernels)
  programs=(examples/classify_text tests/cuda_tests bench/gpu_steps bench/gpu_kernels)
  files=(banking77/{train.csv,test.csv} sst2/train.csv tokenizer-bert/vocab.txt)
fi
for file in "${files[@]}"; do
  [[ -f $data/$file ]] || die "$data lacks $file; see docs/accuracy.md#data"
done
if [[ -e $folder && ! -f $folder/stages.sh && -n $(ls -A "$folder") ]]; then
  die "$folder is neither empty nor an earlier kit"
fi

if [[ -z $built ]]; then
  built=$root/build-gpu
  options=(-DHALFSTEP_CUDA=ON -DHALFSTEP_MPI=OFF -DHALFSTEP_NATIVE=OFF "-DCMAKE_CUDA_ARCHITECTURES=${CUDAARCHS:-90}")
  # The other machine's CPU is unknown, but any x86 host of such a GPU has AVX2.
  [[ $(uname -m) != x86_64 ]] || options+=(-DCMAKE_CXX_FLAGS=-march=x86-64-v3)
  install_dependencies
  configure "$built" "${options[@]}"
  build "$built" "${targets[@]}"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
kit=$scratch/kit
payload=$scratch/payload
mkdir -p "$kit/data" "$payload/bin" "$payload/lib"

for program in "${programs[@]}"; do
  strip -o "$payload/bin/${program##*/}" "$built/$program"
done
# The C library must be the machine's own, since its driver is linked with that. CUDA's come with the Toolkit.
theirs='^(ld-linux|lib(c|m|dl|rt|pthread|resolv|util|cuda|cudart|cublas|cublasLt|nccl)\.so)'
for program in "$payload"/bin/*; do ldd "$program"; done |
  awk -v theirs="${theirs//\\/\\\\}" '$2 == "=>" && $1 !~ theirs { print $1, $3 }' | sort -u |
  while read -r name path; do
    [[ -f $path ]] || die "the programs need $name, which this machine lacks"
    cp --dereference "$path" "$payload/lib/$name"
  done

for file in "${files[@]}"; do
  install -D -m 644 "$data/$file" "$kit/data/$file"
  licence=${file%/*}/LICENSE.txt
  [[ ! -f $data/$licence ]] || install -m 644 "$data/$licence" "$kit/data/$licence"
done
cp "$here"/kit/* "$kit"
git -C "$root" describe --always --dirty > "$kit/version.txt" 2> /dev/null || echo unknown > "$kit/version.txt"
if $minilm; then
  "${PYTHON:-python3}" "$here/fetch_in_f16.py" sentence-transformers/all-MiniLM-L6-v2 "$payload/minilm"
  echo smoke minilm > "$kit/stages.txt"
else
  cp -r "$root/tests/data" "$kit/data/tests"
  (cd "$root/tests" && printf '%s\n' */*_device_test.cpp) > "$kit/tests.txt"
  install -D -m 644 "$here/gpu_peer.py" "$kit/peer/gpu/gpu_peer.py"
  install -D -m 644 "$root/bench/compare/peer.py" "$kit/peer/compare/peer.py"
  echo smoke main steps tests peer kernels sanitizer > "$kit/stages.txt"
fi
# gzip, since every Linux has it.
tar -C "$payload" -czf "$kit/programs.tar.gz" .

mib=$(du -sm --apparent-size "$kit" | cut -f 1)
((mib <= limit_mib)) || die "the kit has $mib MiB, and may have $limit_mib"
mkdir -p "$folder"
for entry in data peer tests.txt; do rm -rf "${folder:?}/$entry"; done
cp -r "$kit"/. "$folder"
echo "$folder has $mib MiB. On the GPU machine: $folder/run.sh RESULTS"
