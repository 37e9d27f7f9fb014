#pragma once

#include <halfstep/backend/kernels/gather.hpp>
#include <halfstep/backend/kernels/gemm.hpp>
#include <halfstep/xla/lowering/elementwise.hpp>

// Matrix products, and picking rows. These are where a batch is shared among the devices.
namespace halfstep::detail::xla {

struct Product {
  Frame frame;
  Value value;
};

/// Filler is zero, so it adds nothing to a sum over the rows.
inline Product multiply(Recorder& r, const Dims& sizes, Array a, bool turn_a, Array b, bool turn_b) {
  const Index batch = sizes[0], m = sizes[1], n = sizes[2], k = sizes[3];
  const Dims left = turn_a ? Dims{k, m} : Dims{m, k};
  const Dims right = turn_b ? Dims{n, k} : Dims{k, n};
  const Index of_a = turn_a ? 0 : 1, of_b = turn_b ? 1 : 0;
  if (batch != 1) {
    const Frame frame = r.frame(a, left.splice(0, 0, {batch}));
    const Value x = r.share(r.read(a, frame));
    return {frame.of({m, n}), product(x, {{0}, {of_a + 1}}, r.read(b, frame.of(right)), {{0}, {of_b + 1}})};
  }
  if (turn_a && !turn_b) {  // A weight's gradient. Each device sums its own rows, and XLA adds up their parts.
    const Frame rows = r.frame(a, left);
    const Value x = r.share(r.read(a, rows));
    return {{m, n}, r.unite(product(x, {{}, {0}}, r.share(r.read(b, rows.of({n}))), {{}, {0}}))};
  }
  const Frame rows = turn_a ? left : r.frame(a, left);
  const Value x = r.share(r.read(a, rows));
  return {turn_a ? Frame{m, n} : rows.of({n}), r.share(product(x, {{}, {of_a}}, r.read(b, right), {{}, {of_b}}))};
}

template <class T, class Out>
void lower(Recorder& r, const kernel::Gemm<T, Out>& k) {
  require(!k.tf32, "linear: only a GPU has tf32; on xla, use Precision<float>");
  if (k.batch * k.m * k.n == 0) return;
  auto [frame, c] = multiply(r, {k.batch, k.m, k.n, k.k}, k.a.data, k.a.transposed, k.b.data, k.b.transposed);
  if (k.accumulate) c = c + r.load(k.c, frame);
  if (k.bias) c = c + r.load(k.bias, {k.n});
  r.store(k.c, frame, c, !k.bias);
  if (k.activated) r.store(k.activated, frame, activation(k.function, r.load(k.c, frame)).value);
}

template <class T>
void lower(Recorder& r, const kernel::Gather<T>& k) {
  if (k.outer * k.count * k.inner == 0) return;
  if (k.outer != 1) {
    const Frame table = r.frame(k.table, {k.outer, k.length, k.inner});
    const Value x = r.read(k.table, table);
    return r.store(k.out, table.of({k.count, k.inner}), pick_or_zero(x, 1, r.read(k.ids, {k.count})), true);
  }
  const Frame table = r.frame(k.table, {k.length, k.inner});
  const Frame out = r.frame_in_batch({k.count, k.inner});
  r.storage.locate(k.ids).block.table_room = table.varies ? table.room() : 0;
  const Value x = r.read(k.table, table);
  r.store(k.out, out, r.share(pick_or_zero(x, 0, r.read(k.ids, out.of({})))));
}

template <class T, class Out>
void lower(Recorder& r, const kernel::Scatter<T, Out>& k) {
  if (k.outer * k.count * k.inner * k.length == 0) return;
  const int axis = k.outer == 1 ? 0 : 1;
  const Frame parts = r.frame(k.gradient, axis == 0 ? Dims{k.count, k.inner} : Dims{k.outer, k.count, k.inner});
  Frame table = axis == 0 ? Frame{k.length, k.inner} : parts.of({k.length, k.inner});
  // The table's gradient is still zeros, which say nothing of their filler.
  const Index room = r.storage.locate(k.ids).block.table_room;
  if (axis == 0 && room >= k.length) table = Frame::with_room(table.shape, room);
  const Value ids = r.read(k.ids, axis == 0 ? parts.of({}) : Frame{k.count});
  const Value before = r.load(k.table, table);
  const Value total = add_at(before, axis, ids, r.load(k.gradient, parts));
  r.store(k.table, table, table.varies ? total : r.unite(total), true);
}

}  // namespace halfstep::detail::xla
