#pragma once

#include <halfstep/train/early_stopping.hpp>

namespace halfstep {

HALFSTEP_CORE_INLINE EarlyStopping::EarlyStopping(const detail::ParameterList& parameters, Goal goal,
                                                  const EarlyStoppingOptions& options)
    : WeightKeeper{"EarlyStopping", parameters},
      record_("EarlyStopping", std::move(goal), options.min_change),
      patience_(options.patience) {
  detail::require(patience_ > 0, "EarlyStopping: the patience must be positive, but is ", patience_);
  for (const auto& parameter : parameters)
    copies_.push_back({parameter.path, parameter.state, parameter.type().accumulator_bytes});
}

HALFSTEP_CORE_INLINE void EarlyStopping::on_evaluation(const Progress& progress) {
  if (observe(record_.value_in(progress))) {
    best_epoch_ = progress.epoch;
    best_metrics_ = progress.metrics;
  }
}

HALFSTEP_CORE_INLINE void EarlyStopping::on_end(Progress& progress) {
  restore();
  record_.stale = 0;
  if (best_epoch_ > 0) progress.metrics = best_metrics_;
}

HALFSTEP_CORE_INLINE bool EarlyStopping::observe(double value) {
  if (!record_.improved_by(value)) return false;
  for (Copy& copy : copies_) {
    if (!copy.values || copy.version != copy.parameter->version) copy.take();  // Frozen weights are copied once.
  }
  return true;
}

HALFSTEP_CORE_INLINE Index EarlyStopping::host_bytes() const {
  Index bytes = 0;
  for (const Copy& copy : copies_) {
    const detail::ParameterState& state = *copy.parameter;
    if (!copy.values && (state.master || !state.has_source())) bytes += state.size() * copy.value_bytes;
  }
  return bytes;
}

HALFSTEP_CORE_INLINE void EarlyStopping::restore() const {
  for (const Copy& copy : copies_) {
    if (copy.values && copy.version != copy.parameter->version) detail::write_doubles(*copy.parameter, copy.values);
  }
}

HALFSTEP_CORE_INLINE void EarlyStopping::visit_state(const State& state) {
  record_.visit_state(state);
  state("best_epoch", best_epoch_);
  detail::visit_metrics(state.part("metrics"), best_metrics_);
  for (Copy& copy : copies_) {
    const Shape& shape = copy.parameter->shape;
    const auto stored = detail::StateOf{state}.tensor(
        "best." + copy.path, {{shape.begin(), shape.end()},
                              copy.value_bytes,
                              copy.version != copy.parameter->version ? copy.values : nullptr});
    if (!state.restoring()) continue;
    copy.values = nullptr;
    copy.version = 0;
    if (stored.read) {
      detail::require_shape(stored, shape, copy.path);
      // Now, since that checkpoint may be gone before the weights are needed.
      copy.values = hold(stored.read, shape.elements(), copy.value_bytes);
    } else if (record_.best) {
      copy.take();
    }
  }
}

HALFSTEP_CORE_INLINE EarlyStopping::Values EarlyStopping::copy_of(const detail::ParameterState& state) {
  if (!state.master && state.has_source()) {
    return [source = state.provenance.source](Index first, std::span<double> piece) {
      std::vector<float> values(piece.size());
      source(first, values);
      std::copy(values.begin(), values.end(), piece.begin());
    };
  }
  state.runtime();
  return hold([&](Index first, std::span<double> piece) { detail::read_piece(state, first, piece); }, state.size(),
              state.type->accumulator_bytes);
}

HALFSTEP_CORE_INLINE EarlyStopping::Values EarlyStopping::hold(const Values& source, Index size, Index value_bytes) {
  const auto bytes = std::make_shared<std::vector<std::byte>>(size * value_bytes);
  std::vector<double> piece;
  for (Index first = 0; first < size; first += detail::piece_size) {
    piece.resize(detail::least(detail::piece_size, size - first));
    source(first, piece);
    detail::to_stored<double>(piece, value_bytes, bytes->data() + first * value_bytes);
  }
  return [bytes, value_bytes](Index first, std::span<double> wanted) {
    detail::from_stored(bytes->data() + first * value_bytes, value_bytes, wanted);
  };
}

}  // namespace halfstep
