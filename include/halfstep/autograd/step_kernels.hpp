#pragma once

#include <halfstep/autograd/parameter_type.hpp>
#include <halfstep/backend/kernels/average.hpp>
#include <halfstep/backend/kernels/commit.hpp>
#include <halfstep/backend/kernels/trust_ratio.hpp>
#include <halfstep/backend/sum_along.hpp>

namespace halfstep::detail {

/// The kernels of an optimizer's step, for one policy and device. They are instantiated when a model is walked, which
/// is the last time that its types are seen.
struct StepKernels {
  void (*squares)(Runtime&, const kernel::SlotRange&, double* out, bool unscale);
  void (*update)(Runtime&, const kernel::SlotRange&, const kernel::UpdateRule&, const kernel::StepRecord*);
  void (*average)(Runtime&, const kernel::SlotRange&, const kernel::AverageRule&);
  void (*sum)(Runtime&, const double* values, Index count, double* out);
  void (*add_loss)(Runtime&, const kernel::AddLoss&);
  void (*check_norm)(Runtime&, const kernel::CheckNorm&);
  void (*decide)(Runtime&, const kernel::Decide&);
  /// Scales staged statistics, so that replicas can average them. Null for weights.
  void (*multiply)(Runtime&, void* values, Index size, double factor);
};

template <class P, class D, class A = typename P::accumulator>
constexpr StepKernels make_step_kernels() {
  StepKernels kernels{};
  kernels.sum = [](Runtime& runtime, const double* values, Index count, double* out) {
    sum_along<D>(runtime, {1, count, 1}, values, nullptr, out);
  };
  kernels.average = [](Runtime& runtime, const kernel::SlotRange& range, const kernel::AverageRule& rule) {
    launch<D>(runtime, kernel::Average<typename P::master>{range, rule});
  };
  kernels.add_loss = &launch<D, kernel::AddLoss>;
  kernels.check_norm = &launch<D, kernel::CheckNorm>;
  kernels.decide = &launch<D, kernel::Decide>;
  if constexpr (is_running<P>) {
    kernels.squares = [](Runtime& runtime, const kernel::SlotRange& range, double* out, bool /*unscale*/) {
      launch<D>(runtime, kernel::CheckStaged<A>{range, out});
    };
    kernels.update = [](Runtime& runtime, const kernel::SlotRange& range, const kernel::UpdateRule& /*rule*/,
                        const kernel::StepRecord* record) {
      launch<D>(runtime, kernel::Commit<A>{range, record});
    };
    kernels.multiply = [](Runtime& runtime, void* values, Index size, double factor) {
      multiply<D>(runtime, static_cast<A*>(values), size, factor);
    };
  } else {
    kernels.squares = [](Runtime& runtime, const kernel::SlotRange& range, double* out, bool unscale) {
      launch<D>(runtime, kernel::GradientSquares<A>{range, out, unscale});
    };
    kernels.update = [](Runtime& runtime, const kernel::SlotRange& range, const kernel::UpdateRule& rule,
                        const kernel::StepRecord* record) {
      launch<D>(runtime, kernel::Update<Stored<P>>{range, rule, record});
    };
  }
  return kernels;
}

template <class P, class D>
inline constexpr StepKernels step_kernels = make_step_kernels<P, D>();

/// LAMB's pass ahead of the update, which multiplies each slot's rate by its tensor's trust ratio.
using ApplyTrustRatios = void (*)(Runtime&, const kernel::SlotRange&, kernel::Slot*, const kernel::UpdateRule&,
                                  const kernel::StepRecord*);

template <class P, class D>
void apply_trust_ratios(Runtime& runtime, const kernel::SlotRange& range, kernel::Slot* slots,
                        const kernel::UpdateRule& rule, const kernel::StepRecord* record) {
  const Buffer<double> squares(runtime, 2 * range.task_count);
  launch<D>(runtime, kernel::ChangeSquares<Stored<P>>{range, rule, record, squares.data()});
  launch<D>(runtime, kernel::ApplyTrust{slots, range.count, range.first_task, record, squares.data()});
}

}  // namespace halfstep::detail
