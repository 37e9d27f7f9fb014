#!/usr/bin/env bash
# usage: instruction_sets.sh COMPILER LESSON. Files of one program that differ in their instruction set, and a program
# on a CPU that lacks its set, get an error. The lesson picks its set. Older CPUs are emulated.
set -euo pipefail
compiler=$1 lesson=$2
if ! command -v qemu-x86_64 > /dev/null; then
  echo "SKIPPED: build.instruction_sets needs qemu-x86_64"
  exit 77
fi
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# says PATTERN CPU PROGRAM
says() {
  local output
  output=$(ulimit -c 0 && qemu-x86_64 -cpu "$2" "$3" 2>&1) || true
  grep -E "$1" <<< "$output" || { echo "expected '$1' from $3 on $2, but got: $output" && exit 1; }
}

# The linker keeps one `describe`, whichever set that was built for.
cat > "$work/unit.cpp" << 'EOF_SOURCE'
#include <halfstep/cpu/kernels.hpp>
#include <halfstep/ops/unary.hpp>
#include <cstdio>
template <class P>
void describe() {
  const halfstep::Context<halfstep::Cpu> context;
  halfstep::relu(context.input<P>({1}, {1}));
  std::puts(context.description().c_str());
}
int ENTRY() try {
  describe<halfstep::Precision<float>>();
  return 0;
} catch (const halfstep::Error& error) {
  return std::puts(error.what());
}
EOF_SOURCE
unit() { "$compiler" -std=c++20 -Iinclude -c "$work/unit.cpp" -o "$work/$1.o" "${@:2}"; }
unit main -DENTRY=main -march=x86-64-v3
unit older -DENTRY=other -march=x86-64
"$compiler" -pthread "$work/main.o" -o "$work/alone"
"$compiler" -pthread "$work/main.o" "$work/older.o" -o "$work/mixed"

says '^cpu, AVX2' Haswell "$work/alone"
says 'built for avx2, which this CPU lacks' Nehalem "$work/alone"
says 'built for portable SIMD and some for AVX2' Haswell "$work/mixed"

qemu-x86_64 -cpu Haswell "$lesson" 2> /dev/null | grep '^cpu, AVX2,'
says 'needs a CPU with AVX2' Nehalem "$lesson"
if grep -qw avx512vl /proc/cpuinfo; then "$lesson" | grep '^cpu, AVX-512,'; fi
