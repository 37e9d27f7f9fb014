#!/usr/bin/env bash
# usage: refusals.sh COMPILER. Each misuse must fail to compile, with one error that is a sentence.
set -euo pipefail
compiler=$1

compile() {
  local body=$1
  shift
  "$compiler" -std=c++20 -fsyntax-only -Iinclude -DHALFSTEP_SEPARATE_KERNELS "$@" -x c++ - 2>&1 << EOF_SOURCE
#include <halfstep/halfstep.hpp>
namespace hs = halfstep;
using Half = hs::Precision<hs::half, float>;
using Float = hs::Precision<float, float>;
void use(const hs::Linear<Float>& layer, const hs::Activation<Half>& x) { $body; }
EOF_SOURCE
}

refused() {
  local sentence=$1 output
  shift
  if output=$(compile "$@"); then
    echo "compiled, but should not: $*"
    exit 1
  fi
  if [[ $(grep -c 'error:' <<< "$output") != 1 ]] || ! grep 'error:' <<< "$output" | grep -qF "$sentence"; then
    echo "expected one error with '$sentence' from: $*"$'\n'"$output"
    exit 1
  fi
}

compile 'layer(hs::cast<Float>(x))'
refused 'another precision than the layer or op that it is given to; convert it with hs::cast' 'layer(x)'
refused 'another precision' 'hs::cast<Float>(x) + x'
# P19
refused 'on another device' 'layer(hs::Activation<Float, hs::Cuda>{})'
refused 'on another device than the context' 'hs::Linear<Float, hs::Cuda> far(1, 1); hs::Context<hs::Cpu>().initialize(far)'
# P4, P5
refused 'master weights must be float' 'hs::Linear<hs::Precision<hs::half, hs::half>>(1, 1).weight.values()'
# P7
refused 'add -fno-finite-math-only' '' -O2 -ffast-math
