#pragma once

#include <halfstep/backend/kernels/functions.hpp>
#include <halfstep/backend/kernels/gated.hpp>
#include <halfstep/backend/kernels/pixels.hpp>
#include <halfstep/backend/kernels/pointwise.hpp>
#include <halfstep/xla/lowering/strides.hpp>

namespace halfstep::detail::xla {

inline Value seed_of(Recorder& r, const kernel::Seed& seed, Type type) {
  const Value factor = r.input(seed.factor);
  return cast(seed.scale ? r.read(seed.scale, {1}) * factor : factor, type);
}

inline kernel::ValueAndSlope<Value> activation(kernel::Function function, Value x) {
  return kernel::evaluate(function, x, 1.0, 0.0);
}

inline bool is_only_on_host(Recorder& r, const void* address, Index bytes) {
  const Place place = r.storage.locate(address);
  const auto piece = place.block.after(place.offset);
  return piece != place.block.pieces.end() && piece->kind == Piece::Kind::host && piece->offset <= place.offset &&
         piece->end() >= place.offset + bytes;
}

template <class From, class To>
void lower(Recorder& r, const kernel::Convert<From, To>& k) {
  if (k.size == 0) return;
  // Weights are rounded on their way to the device. Loading a model would otherwise compile a program of its own.
  if (!k.addend && !k.seed.scale && is_only_on_host(r, k.x, k.size * Index{sizeof(From)})) {
    const std::vector<To> rounded = convert_all<To>(r.on_host(k.x, k.size));
    return r.upload(k.out, rounded.data(), k.size * Index{sizeof(To)});
  }
  constexpr Type wide = type_of<typename kernel::Convert<From, To>::Acc>();
  const Frame frame = r.flat(k.x, k.size);
  Value value = cast(r.read(k.x, frame), wide);
  if (k.seed.scale) value = value * seed_of(r, k.seed, wide);
  if (k.addend) value = value + cast(r.read(k.addend, frame), wide);
  r.store(k.out, frame, value, !k.seed.scale);
}

template <class T>
void lower(Recorder& r, const kernel::Unary<T>& k) {
  const Frame frame = r.flat(k.gradient ? k.gradient : k.x, k.size);
  const Value x = r.load(k.x, frame);
  kernel::ValueAndSlope<Value> result;
  // The two numbers are inputs, since a loss may compute them anew for each batch.
  if (k.function == kernel::Function::affine) {
    const Value a = r.input(k.a);
    result = {a * x + r.input(k.b), a};
  } else if (k.function == kernel::Function::reciprocal) {
    const Value a = r.input(k.a);
    result = {a / x, -a / (x * x)};
  } else {
    result = activation(k.function, x);
  }
  r.store(k.out, frame, k.gradient ? result.slope * r.load(k.gradient, frame) : result.value);
}

template <class T>
void lower(Recorder& r, const kernel::StridedCopy<T>& k) {
  if (sizes_of(k).elements() == 0) return;
  const Strided from(r, k.from, k, 0);
  const Strided to(r, k.to, k, 1);
  if (to.is_contiguous() && from.turns_rows()) return from.copy_turned(k.to);
  const Frame frame = from.frame();
  const Value x = broadcast(from.read(frame), frame.shape);
  if (!to.is_contiguous()) return to.write(frame, x);
  r.store(k.to, frame, x, true);
}

/// The frame of a broadcasting kernel's result. `whole` has that shape, and may be null, like the operands.
template <class T>
Frame frame_among(Recorder& r, const kernel::Walk& walk, const T* a, const T* b, const T* whole) {
  Frame frame = whole ? r.frame(whole, sizes_of(walk)) : sizes_of(walk);
  if (!frame.varies && a) frame = Strided(r, a, walk, 0).frame();
  if (!frame.varies && b) frame = Strided(r, b, walk, 1).frame();
  return frame;
}

template <class T, class Out>
void lower(Recorder& r, const kernel::Binary<T, Out>& k) {
  using kernel::Operation;
  if (sizes_of(k).elements() == 0) return;
  const Frame frame = frame_among(r, k, k.a, k.b, k.gradient);
  const Value x = widen(Strided(r, k.a, k, 0).read(frame));
  const Value y = widen(Strided(r, k.b, k, 1).read(frame));
  if (k.gradient) {
    const Value g = r.load(k.gradient, frame);
    if (k.operation == Operation::multiply) return r.store(k.out, frame, g * (k.side == 0 ? y : x));
    return r.store(k.out, frame, k.side == 0 ? g / y : -(g / y) * (x / y));
  }
  switch (k.operation) {
    case Operation::add: return r.store(k.out, frame, x + y);
    case Operation::subtract: return r.store(k.out, frame, x - y);
    case Operation::multiply: return r.store(k.out, frame, x * y);
    case Operation::divide: return r.store(k.out, frame, x / y);
  }
}

template <class T>
void lower(Recorder& r, const kernel::Pointwise<T>& k) {
  if (sizes_of(k).elements() == 0) return;
  const Frame frame = frame_among(r, k, k.operands[0], k.operands[1], k.gradient ? k.gradient : k.condition);
  const auto operand = [&](int side) {
    return k.operands[side] ? widen(Strided(r, k.operands[side], k, side).read(frame)) : r.input(k.numbers[side]);
  };
  const Value x = operand(0);
  const Value y = operand(1);
  const Value test = k.condition ? r.load(k.condition, frame) : constant(r.program, x.type(), 1);
  const Value result = k.gradient ? k.passed(r.load(k.gradient, frame), x, y, test) : k.value(x, y, test);
  r.store(k.wide_out ? Array(k.wide_out) : Array(k.out), frame, result);
}

template <class T>
void lower(Recorder& r, const kernel::Gated<T>& k) {
  if (k.rows * k.width == 0) return;
  const bool joined = k.stride > k.width;
  const Frame stored = joined ? r.frame(k.gate, {k.rows, k.stride}) : r.flat(k.gate, k.rows * k.width);
  const Frame frame = joined ? stored.of({k.width}) : stored;
  const Value first = r.load(k.gate, stored);
  const Value passing = joined ? slice(first, 1, k.width, k.width) : r.load(k.value, frame);
  const auto opening =
      activation(static_cast<kernel::Function>(k.nonlinearity), joined ? slice(first, 1, 0, k.width) : first);
  if (!k.gradient) return r.store(k.out, frame, opening.value * passing);
  const Value g = r.load(k.gradient, frame);
  const Value of_gate = g * passing * opening.slope;
  const Value of_value = g * opening.value;
  r.store(k.gate_gradient, stored, joined ? concatenate({of_gate, of_value}, 1) : of_gate);
  if (!joined) r.store(k.value_gradient, frame, of_value);
}

template <class T>
void lower(Recorder& r, const kernel::LookUpPixels<T>& k) {
  const Dims shape{k.size / k.channels, k.channels};
  const Value entries = cast(r.read(k.rgb, shape), Type::i32) + iota(r.program, {1, k.channels}, 1) * k.levels;
  r.store(k.out, shape, pick(r.read(k.table, {k.channels * k.levels}), 0, r.share(entries)));
}

}  // namespace halfstep::detail::xla
