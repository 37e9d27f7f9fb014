#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/tensor/state.hpp>

// What a checkpoint keeps of one parameter.
namespace halfstep::detail {

inline LazyTensor lazy_weights(const std::shared_ptr<ParameterState>& parameter) {
  // A table's rows are stored as they are, with the updates that they have yet to get.
  if (parameter->master && !parameter->shard)
    return lazy_copy(parameter->master, parameter->shape, parameter->type->master_bytes);
  return {{parameter->shape.begin(), parameter->shape.end()},
          parameter->type->master_bytes,
          [parameter](Index first, std::span<double> piece) { read_piece(*parameter, first, piece); }};
}

/// Either may have been rounded for a policy with bfloat16 masters.
inline bool same_values(const LazyTensor& stored, const LazyTensor& own) {
  const auto rounded = [](double value) { return convert<double>(convert<bfloat16>(value)); };
  const auto agree = [&](double then, double now) {
    return then == now || (own.element_bytes == 2 ? rounded(then) == now : then == rounded(now));
  };
  bool same = true;
  for_each_piece_of<double>(stored, [&](Index first, std::span<const double> piece) {
    std::vector<double> other(same ? piece.size() : 0);
    if (same) own.read(first, other), same = std::equal(piece.begin(), piece.end(), other.begin(), agree);
  });
  return same;
}

[[gnu::cold]] inline void visit_parameter(const State& state, const NamedParameter& named) {
  const std::string& path = named.path;
  const auto& parameter = named.state;
  Runtime& runtime = parameter->runtime();
  state.setting("model." + path, message(parameter->shape, parameter->frozen ? ", frozen" : ""));
  const LazyTensor own = lazy_weights(parameter), stored = StateOf{state}.tensor("weights." + path, own);
  if (state.restoring()) {
    require_shape(stored, parameter->shape, path);
    // Every rank needs the master of a table whose rows have to catch up.
    Index stored_rows = 0;
    state("gradient_rows." + path, stored_rows);
    if (stored_rows > 0) parameter->shard = nullptr;
    // A frozen parameter that is left alone stays as it was loaded, which adapters need.
    if (!parameter->frozen || !same_values(stored, own)) write_doubles(*parameter, stored.read);
    parameter->clear_gradient();
    parameter->by_rows.reset();
  }
  if (!parameter->statistic) {
    if (parameter->shape.rank() == 0 || parameter->frozen) return;
    // The room for a gradient's rows decides how the norm's sum is cut up, and so its last bit.
    Index rows = parameter->by_rows ? parameter->by_rows->gradient.capacity : parameter->dense ? -1 : 0;
    state("gradient_rows." + path, rows);
    if (!state.restoring()) return;
    parameter->dense = rows < 0;
    if (rows <= 0) return;
    rows = least(rows, parameter->shape[0]);
    parameter->gradient = nullptr;
    const Buffer<std::byte> room(runtime, rows * parameter->width() * parameter->type->accumulator_bytes,
                                 Purpose::gradients);
    parameter->by_rows = {named.row_kernels,
                          {room.allocation(), rows, 0, {}, std::vector<std::int32_t>(parameter->shape[0], -1)}};
  }
}

}  // namespace halfstep::detail
