#pragma once

#include <halfstep/tensor/state.hpp>

#include <span>
#include <vector>

namespace halfstep::detail {

/// How the classes have been spread over the steps of a run, which only the loss function sees.
class LabelMix {
 public:
  static constexpr std::string_view part_name = "labels";

  /// Of a model with several heads, only the one that comes first counts. A negative label is ignored.
  void add(std::uint64_t step, std::span<const std::int32_t> labels, Index classes);

  double one_class_share() const;

  /// Whether far more batches have had a single class than a shuffle would give.
  bool is_sorted() const;

  void visit_state(const State& state);

  Index batches = 0;
  /// Shuffled batches of like sizes may hold one class each, and do no harm.
  bool grouped = false;

 private:
  std::vector<Index> counts_;
  Index labels_ = 0, mixed_batches_ = 0;
  std::uint64_t step_ = 0;
  std::int32_t first_ = 0;
  bool mixed_ = false;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/ops/label_mix.ipp>
#endif
