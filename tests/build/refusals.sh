#!/usr/bin/env bash
# usage: refusals.sh COMPILER. Each misuse must fail to compile, with one error that is a sentence. They share one run
# of the compiler, so any further error that one causes is seen too.
set -euo pipefail
compiler=$1
sentences=()
source='#include <halfstep/halfstep.hpp>
namespace hs = halfstep;
using Half = hs::Precision<hs::half, float>;
using Float = hs::Precision<float, float>;
using Rows = std::vector<hs::Index>;
struct Data {
  hs::Index size() const;
  Rows batch(std::span<const hs::Index>) const;
};
struct Use {
  const hs::Linear<Float>& layer;
  const hs::Activation<Half>& x;
  hs::Trainer<>& trainer;
  hs::Scaler& scaler;
  hs::Loss<> (&loss)(const Rows&);
  void allowed() { layer(hs::max(hs::cast<Float>(x), 0)), trainer.fit(Data{}, loss, hs::ProgressBar()); }
'

# refused SENTENCE CODE. A template says its sentence once for the same arguments, so each case needs its own.
refused() {
  sentences+=("$1")
  source+="  void misuse${#sentences[@]}() { $2; }"$'\n'
}

refused 'another precision than the layer or op that it is given to; convert it with hs::cast' 'layer(x)'
refused 'another precision' 'x + hs::cast<Float>(x)'
refused 'on another device than the layer' 'layer(hs::Activation<Float, hs::Cuda>{})'
refused 'on another device than the context' 'hs::Linear<Float, hs::Cuda> far(1, 1); hs::Context<hs::Cpu>().initialize(far)'
refused 'master weights must be float' 'hs::Precision<hs::half, hs::half>()'
refused 'integer products need Precision<bfloat16, float>' 'hs::Precision<hs::half, float, hs::Products::int8>()'

refused 'write hs::maximum(x, y)' 'hs::max(x, 0.0)'
refused 'write hs::maximum(x, y)' 'hs::max(x, x)'
refused 'write hs::minimum(x, y)' 'hs::min(x, 6.0F)'
refused 'is an axis, so it must be an integer' 'hs::softmax(x, 0.5)'
refused 'is an axis, so it must be an integer' 'hs::sum(x, true)'

refused 'labels as integers on the host' 'hs::cross_entropy(x, std::vector<float>{1}).value()'
refused 'cross_entropy takes the logits' 'scaler.backward(hs::cross_entropy(Rows{}, x))'
refused 'cross_entropy takes the logits' 'hs::cross_entropy(x, 1, {.label_smoothing = 0.1})'
refused 'targets as numbers on the host' 'hs::binary_cross_entropy(x, hs::HostTensor<float>{})'
refused 'mean_squared_error takes an Activation' 'hs::mean_squared_error(x, 1.0)'
refused 'l1_loss takes an Activation' 'hs::l1_loss(Rows{}, x)'
refused 'huber_loss takes an Activation' 'hs::huber_loss(x, 1.0, {.delta = 2})'
refused 'mean_loss takes an Activation' 'hs::mean_loss(1.0)'
refused 'take a Loss; make one of an activation' 'scaler.backward(x)'
refused 'must return a Loss' 'trainer.fit(Data{}, [&](const Rows&) { return x; })'
refused 'must return a Loss' 'trainer.plan(Data{}, [&](const Rows& rows) { return loss(rows).value(); })'
refused "must take what the data set" 'trainer.fit(Data{}, [&](int) { return loss({}); })'
refused 'batch(rows, epoch) must be const' \
  'struct Own : Data { using Data::batch; Rows batch(std::span<const hs::Index>, hs::Index) { return {}; } }; trainer.fit(Own{}, loss)'
refused "a scaler rule's visit_state" \
  'struct Rule { double operator()(double s, bool) { return s; } void visit_state(hs::State&) {} }; hs::CustomScaler(x.context(), Rule{})'

callback() { refused "$1" "struct Own { void on_report(const hs::Progress&) const {} $2 }; $3 Own own; trainer.fit(Data{}, loss, own)"; }
callback 'take a const Progress&' 'void on_evaluation(hs::Progress&) {}' ''
callback 'take a const Progress&' 'void on_epoch() {} void on_epoch(int) {}' ''
callback 'must be public' 'private: void on_start(const hs::Progress&) {}' ''
callback 'must be const if the callback is' 'void on_epoch(const hs::Progress&) {}' const
callback 'finished()' 'bool finished(const hs::Progress&) { return true; }' ''

compile() { "$compiler" -std=c++20 -fsyntax-only -Iinclude -DHALFSTEP_SEPARATE_KERNELS -DHALFSTEP_SEPARATE_CORE "$@" -x c++ - 2>&1; }
no_limit=$([[ $("$compiler" --version) == *clang* ]] && echo -ferror-limit=0 || echo -fmax-errors=0)
output=$(compile "$no_limit" <<< "$source};" || true)
mapfile -t errors < <(grep 'error:' <<< "$output")
status=0
for sentence in "${sentences[@]}"; do
  for i in "${!errors[@]}"; do
    if [[ ${errors[$i]} == *"$sentence"* ]]; then
      unset "errors[$i]"
      continue 2
    fi
  done
  echo "no error says: $sentence"
  status=1
done
if [[ ${#errors[@]} -gt 0 ]]; then
  printf 'an error that is no sentence of ours: %s\n' "${errors[@]}"
  status=1
fi

output=$(compile -O2 -ffast-math <<< '#include <halfstep/numeric/config.hpp>' || true)
grep -q 'error:.*add -fno-finite-math-only' <<< "$output"
exit $status
