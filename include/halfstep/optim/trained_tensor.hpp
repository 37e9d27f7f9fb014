#pragma once

#include <halfstep/autograd/loss.hpp>
#include <halfstep/autograd/parameter.hpp>
#include <halfstep/backend/kernels/commit.hpp>
#include <halfstep/ops/summation.hpp>
#include <halfstep/optim/row_update.hpp>

#include <memory>
#include <string>

namespace halfstep::detail {

template <class P>
inline constexpr bool narrow_range =
    NumberTraits<typename P::compute>::max_exponent < NumberTraits<float>::max_exponent;

/// The kernels of a step for one policy and device. They are instantiated when an optimizer walks its model,
/// which is the last time that it sees their types.
struct StepKernels {
  std::string (*precision)();
  bool needs_scaling;
  Index moment_bytes, gradient_bytes, compute_bytes;
  void (*squares)(Runtime&, const kernel::SlotRange&, double* out, bool unscale);
  void (*update)(Runtime&, const kernel::SlotRange&, const kernel::UpdateRule&, const kernel::StepRecord*);
  void (*sum)(Runtime&, const double* values, Index count, double* out);
  AddLossKernel add_loss;
  void (*check_norm)(Runtime&, const kernel::CheckNorm&);
  void (*decide)(Runtime&, const kernel::Decide&);
  bool (*weights_finite)(const ParameterState&);
  bool (*gradient_finite)(const ParameterState&);
  /// On gradients, for replicas.
  void (*narrow)(Runtime&, const void* from, bfloat16* to, Index size);
  void (*widen)(Runtime&, const bfloat16* from, void* to, Index size);
  void (*multiply)(Runtime&, void* values, Index size, double factor);
};

template <class T>
bool all_finite(const std::shared_ptr<Allocation>& allocation, Index size) {
  for (Index first = 0; allocation && first < size; first += piece_size) {
    for (const T value : Buffer<T>(allocation, size).read(first, least(piece_size, size - first))) {
      if (!math::is_finite(convert<double>(value))) return false;
    }
  }
  return true;
}

template <class P, class D, class A = typename P::accumulator>
inline constexpr StepKernels step_kernels{
    &precision_name<P>,
    narrow_range<P>,
    sizeof(typename P::moment),
    sizeof(A),
    sizeof(typename P::compute),
    [](Runtime& runtime, const kernel::SlotRange& range, double* out, [[maybe_unused]] bool unscale) {
      if constexpr (is_running<P>) {
        launch<D>(runtime, kernel::CheckStaged<A>{range, out});
      } else {
        launch<D>(runtime, kernel::GradientSquares<A>{range, out, unscale});
      }
    },
    [](Runtime& runtime, const kernel::SlotRange& range, [[maybe_unused]] const kernel::UpdateRule& rule,
       const kernel::StepRecord* record) {
      if constexpr (is_running<P>) {
        launch<D>(runtime, kernel::Commit<A>{range, record});
      } else {
        launch<D>(runtime, kernel::Update<P>{range, rule, record});
      }
    },
    [](Runtime& runtime, const double* values, Index count, double* out) {
      sum_along<D>(runtime, {1, count, 1}, values, nullptr, out);
    },
    &launch<D, kernel::AddLoss>,
    &launch<D, kernel::CheckNorm>,
    &launch<D, kernel::Decide>,
    [](const ParameterState& state) { return all_finite<typename P::compute>(state.compute, state.size()); },
    [](const ParameterState& state) {
      const RowGradient* rows = state.by_rows ? &state.by_rows->gradient : nullptr;
      return all_finite<A>(rows ? rows->values : state.gradient,
                           rows ? std::ssize(rows->rows) * state.width() : state.size());
    },
    [](Runtime& runtime, const void* from, bfloat16* to, Index size) {
      launch<D>(runtime, kernel::Convert<A, bfloat16>{{size}, static_cast<const A*>(from), to});
    },
    [](Runtime& runtime, const bfloat16* from, void* to, Index size) {
      launch<D>(runtime, kernel::Convert<bfloat16, A>{{size}, from, static_cast<A*>(to)});
    },
    [](Runtime& runtime, void* values, Index size, double factor) {
      multiply<D>(runtime, static_cast<A*>(values), size, factor);
    }};

/// A parameter as an optimizer holds it.
struct TrainedTensor {
  std::shared_ptr<RowUpdate> row_update;  ///< First, so that it finds the parameter gone if nothing else holds that.
  std::string path;
  std::shared_ptr<ParameterState> parameter;
  const StepKernels* kernels;
  double rate, weight_decay;
  Moments moments{};     ///< Allocated by the first gradient.
  bool reached = false;  ///< By any gradient so far.
  std::shared_ptr<Shard> shard{};
  int moments_made = 0;  ///< Here, or on the shard's owner.

  bool is_elsewhere() const { return shard && shard->owner != parameter->runtime().options.replicas.rank(); }
};

}  // namespace halfstep::detail
