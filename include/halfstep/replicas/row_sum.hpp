#pragma once

#include <halfstep/optim/trained_tensor.hpp>
#include <halfstep/replicas/channel.hpp>

namespace halfstep::detail {

/// The rows of a table that have a gradient on any rank.
struct RowUnion {
  std::vector<std::int32_t> rows{};  ///< With repeats.
  Index uses = 0, capacity = 0;
};

/// Sums a table's gradient over the ranks, for those rows only. Every rank ends with the same rows in the same order,
/// and with the same room for them, which decides how the norm's sum is cut up.
inline void sum_rows(Channel& channel, const TrainedTensor& tensor, RowUnion all) {
  const std::shared_ptr<ParameterState>& table = tensor.parameter;
  Runtime& runtime = channel.runtime;
  RowGradient& gradient = table->sparse.table->gradient;
  if (!table->gradient.present) gradient.clear();
  std::sort(all.rows.begin(), all.rows.end());
  all.rows.erase(std::unique(all.rows.begin(), all.rows.end()), all.rows.end());
  std::vector<std::int32_t> places;
  places.reserve(all.rows.size());
  for (const std::int32_t row : all.rows) places.push_back(gradient.place_of[row]);

  // By the count of uses, so that memory follows from shapes alone.
  const Index room = least(all.uses, table->shape[0]), bytes = tensor.parameter->type->accumulator_bytes;
  const Index count = std::ssize(all.rows) * table->width();
  const Buffer<std::int32_t> on_device(runtime, room);
  on_device.write(0, places);
  const Buffer<std::byte> sums(runtime, room * table->width() * bytes, Purpose::workspace);
  table->sparse.table->kernels->gather_gradient(*table, on_device.data(), std::ssize(places), sums.data());
  channel.add(sums.allocation(), count, bytes);

  gradient.clear();
  gradient.uses = all.uses - std::ssize(all.rows);
  gradient.admit(runtime, all.rows, table->width() * bytes, most(all.capacity, table->sparse.planned_rows));
  provide_rows(table);
  channel.afterwards([&runtime, sums, to = gradient.values, size = count * bytes] {
    if (size > 0 && !runtime.shapes_only()) runtime.copy(to->data(), sums.data(), size);
  });
}

}  // namespace halfstep::detail
