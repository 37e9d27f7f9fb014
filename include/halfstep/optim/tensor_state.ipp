#pragma once

#include <halfstep/backend/kernels/catch_up.hpp>
#include <halfstep/optim/tensor_state.hpp>

#include <algorithm>
#include <cstdlib>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE LazyTensor lazy_shard(Runtime& runtime, const std::shared_ptr<Shard>& shard, int array,
                                           const Shape& shape, Index element_bytes) {
  const auto read = [=, group = runtime.group()](Index first, std::span<double> piece) {
    std::vector<std::byte> stored(std::ssize(piece) * element_bytes);
    group->read_shard(*shard, array, stored.data(), first * element_bytes, std::ssize(stored));
    from_stored(stored.data(), element_bytes, piece);
  };
  return {.shape = {shape.begin(), shape.end()}, .element_bytes = element_bytes, .read = read};
}

/// One of a tensor's arrays, of which only a shard's owner holds `values`.
struct TensorArray {
  std::string name;
  Buffer<std::byte>& values;
  Index element_bytes;
  int place_in_shard;
  bool exists;
};

/// Returns whether the array exists afterwards.
[[gnu::cold]] HALFSTEP_CORE_INLINE bool visit_array(const State& state, const TrainedTensor& tensor,
                                                    const TensorArray& array) {
  const ParameterState& parameter = *tensor.parameter;
  const Index bytes = array.element_bytes;
  if (tensor.shard) tensor.shard->arrays[array.place_in_shard] = array.values.allocation();
  const LazyTensor stored = StateOf{state}.tensor(
      array.name, tensor.shard && array.exists
                      ? lazy_shard(parameter.runtime(), tensor.shard, array.place_in_shard, parameter.shape, bytes)
                      : lazy_copy(array.values.allocation(), parameter.shape, bytes));
  if (!state.restoring()) return array.exists;
  array.values = {};
  if (!stored.read) return false;
  require_shape(stored, parameter.shape, array.name);
  array.values = {parameter.runtime(), parameter.size() * bytes, Purpose::optimizer_state};
  for_each_piece_of<double>(stored, [&](Index first, std::span<const double> piece) {
    std::vector<std::byte> narrow(std::ssize(piece) * bytes);
    to_stored(piece, bytes, narrow.data());
    array.values.write(first * bytes, narrow);
  });
  return true;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void visit_moments(const State& state, TrainedTensor& tensor) {
  int made = 0;
  for (int i = 0; i < 2; ++i) {
    const TensorArray moment{.name = message("moment", i + 1, ".", tensor.path),
                             .values = tensor.moments[i],
                             .element_bytes = tensor.parameter->type->master_bytes,
                             .place_in_shard = 1 + i,
                             .exists = i < tensor.moments_made};
    if (visit_array(state, tensor, moment)) ++made;
  }
  if (state.restoring()) tensor.moments_made = made;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void visit_average(const State& state, TrainedTensor& tensor) {
  tensor.averaged = visit_array(state, tensor,
                                {.name = "average." + tensor.path,
                                 .values = tensor.average,
                                 .element_bytes = tensor.parameter->type->accumulator_bytes,
                                 .place_in_shard = 3,
                                 .exists = tensor.averaged});
}

template <class A>
void visit_log(const State& state, const Backlog& backlog, Index length) {
  kernel::LoggedUpdate<A> entries[Backlog::capacity];
  const Index bytes = length * Index{sizeof entries[0]};
  std::vector<double> numbers;
  if (!state.restoring()) backlog.log.allocation()->read(entries, 0, bytes);
  for (Index i = 0; i < length && !state.restoring(); ++i) {
    const double four[] = {entries[i].kept, entries[i].step, entries[i].unbias, entries[i].decay};
    for (const double number : four) numbers.push_back(number);
  }
  state("log", numbers);
  if (!state.restoring()) return;
  require(std::ssize(numbers) == 4 * length, "the checkpoint's log of a table has the wrong length");
  for (Index i = 0; i < length; ++i) {
    const double* n = &numbers[4 * i];
    entries[i] = {n[0], static_cast<A>(n[1]), static_cast<A>(n[2]), static_cast<A>(n[3])};
  }
  backlog.log.allocation()->write(0, entries, bytes);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void visit_backlog(const State& all, TrainedTensor& tensor,
                                                      const kernel::UpdateRule& rule) {
  ParameterState& table = *tensor.parameter;
  const State state = all.part("backlog." + tensor.path);
  std::optional<Index> steps;
  if (!state.restoring() && tensor.row_update && tensor.row_update->owns(table)) steps = table.backlog()->steps;
  if (state.restoring() || steps) state("steps", steps);
  if (!steps) return;
  if (state.restoring()) {
    require(table.sparse.table && tensor.moments[0] && tensor.moments[1], "the checkpoint's state of '", tensor.path,
            "' is incomplete");
    tensor.row_update = std::make_shared<RowUpdate>(tensor.parameter);
    tensor.row_update->begin(tensor.moments, rule);
  }
  Backlog& backlog = *table.sparse.table->backlog;
  backlog.steps = *steps;
  std::string key = std::to_string(backlog.rounding.value);
  state("rounding", key);
  backlog.rounding.value = std::strtoull(key.c_str(), nullptr, 10);

  std::vector<std::int32_t> done = backlog.done.read();
  const auto copy = [done](Index first, std::span<double> piece) {
    std::copy_n(done.begin() + first, piece.size(), piece.begin());
  };
  if (const LazyTensor stored = StateOf{state}.tensor("done", {{backlog.done.size()}, sizeof(float), copy});
      state.restoring()) {
    require_shape(stored, {backlog.done.size()}, tensor.path);
    for_each_piece_of<std::int32_t>(
        stored, [&](Index first, auto piece) { std::copy(piece.begin(), piece.end(), done.begin() + first); });
    const auto [low, high] = std::minmax_element(done.begin(), done.end());
    require(*low >= 0 && *high == done.back() && *high <= *steps && *steps <= Backlog::capacity,
            "the checkpoint's log of '", tensor.path, "' is out of range");
    backlog.done.write(0, done);
  }
  (tensor.parameter->type->master_bytes == sizeof(double) ? visit_log<double> : visit_log<float>)(state, backlog,
                                                                                                  done.back());
}

}  // namespace halfstep::detail
