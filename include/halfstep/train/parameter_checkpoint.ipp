#pragma once

#include <halfstep/train/parameter_checkpoint.hpp>

#include <algorithm>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE LazyTensor lazy_weights(const std::shared_ptr<ParameterState>& parameter) {
  // A table's rows are stored as they are, with the updates that they have yet to get.
  if (parameter->master && !parameter->shard)
    return lazy_copy(parameter->master, parameter->shape, parameter->type->master_bytes);
  return {{parameter->shape.begin(), parameter->shape.end()},
          parameter->type->master_bytes,
          [parameter](Index first, std::span<double> piece) { read_piece(*parameter, first, piece); }};
}

/// Either may have been rounded for a policy with bfloat16 masters.
HALFSTEP_CORE_INLINE bool same_values(const LazyTensor& stored, const LazyTensor& own) {
  const auto rounded = [](double value) { return convert<double>(convert<bfloat16>(value)); };
  const auto agree = [&](double then, double now) {
    return then == now || (own.element_bytes == 2 ? rounded(then) == now : then == rounded(now));
  };
  bool same = true;
  for_each_piece_of<double>(stored, [&](Index first, std::span<const double> piece) {
    std::vector<double> other(same ? piece.size() : 0);
    if (same) {
      own.read(first, other);
      same = std::equal(piece.begin(), piece.end(), other.begin(), agree);
    }
  });
  return same;
}

/// The room for a gradient's rows decides how the norm's sum is cut up, and so its last bit.
[[gnu::cold]] HALFSTEP_CORE_INLINE void visit_gradient_rows(const State& state, const NamedParameter& named) {
  ParameterState& parameter = *named.state;
  Sparsity& sparse = parameter.sparse;
  Index rows = sparse.table ? sparse.table->gradient.capacity : sparse.dense ? -1 : 0;
  state("gradient_rows." + named.path, rows);
  if (!state.restoring()) return;
  sparse.dense = rows < 0;
  if (rows <= 0) return;
  require(named.row_kernels != nullptr, "Checkpoints: this list of parameters was not made for them");
  rows = least(rows, parameter.shape[0]);
  parameter.gradient.values = nullptr;
  const Index bytes = rows * parameter.width() * parameter.type->accumulator_bytes;
  sparse.table = {.kernels = named.row_kernels,
                  .gradient = {.values = allocate(parameter.runtime(), bytes, Purpose::gradients),
                               .capacity = rows,
                               .place_of = std::vector<std::int32_t>(parameter.shape[0], -1)}};
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void visit_parameter(const State& state, const NamedParameter& named) {
  const std::string& path = named.path;
  ParameterState& parameter = *named.state;
  parameter.runtime();
  state.setting("model." + path, message(parameter.shape, parameter.frozen ? ", frozen" : ""));
  const LazyTensor own = lazy_weights(named.state), stored = StateOf{state}.tensor("weights." + path, own);
  if (state.restoring()) {
    require_shape(stored, parameter.shape, path);
    // Every rank needs the master of a table whose rows have to catch up.
    Index stored_rows = 0;
    state("gradient_rows." + path, stored_rows);
    if (stored_rows > 0) parameter.shard = nullptr;
    // A frozen parameter that is left alone stays as it was loaded, which adapters need.
    if (!parameter.frozen || !same_values(stored, own)) write_doubles(parameter, stored.read);
    parameter.clear_gradient();
    parameter.sparse.table.reset();
  }
  if (!parameter.statistic && !parameter.frozen && parameter.shape.rank() > 0) visit_gradient_rows(state, named);
}

}  // namespace halfstep::detail
