#pragma once

#include <halfstep/backend/kernels/lanes.hpp>
#include <halfstep/tensor/shape.hpp>

namespace halfstep::detail::kernel {

/// out = x * seed + addend. The seed counts only if it has a scale, and the addend is optional and may be `out`.
template <class From, class To>
struct Convert : Flat {
  using Acc = std::common_type_t<Wide<From>, Wide<To>>;
  const From* x;
  To* out;
  const To* addend = nullptr;
  Seed seed{};

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const typename L::V factor(seed.scale ? static_cast<Acc>(seed.value()) : Acc(1));
    for (Index i = task * chunk, last = end(task); i < last; i += L::width) {
      L::prefetch(x, i + ahead), L::prefetch(addend ? addend : out, i + ahead);
      auto value = L::load(x + i, last - i);
      if (seed.scale) value = value * factor;
      if (addend) value = value + L::load(addend + i, last - i);
      L::store(out + i, value, last - i);
    }
  }
};

/// Walks a shape in runs along its last axis, for two operands with strides of their own.
struct Walk {
  static constexpr Index chunk = 512;
  int rank = 0;
  Index sizes[Shape::max_rank] = {};
  Index strides[2][Shape::max_rank] = {};

  struct Run {
    Index flat, length, offset[2], step[2];
  };

  Index tasks() const {
    Index count = ceil_div(sizes[rank - 1], chunk);
    for (int axis = 0; axis < rank - 1; ++axis) count *= sizes[axis];
    return count;
  }
  Index task_size() const { return least(sizes[rank - 1], chunk); }

  HALFSTEP_HOST_DEVICE Run locate(Index task) const {
    const Index inner = sizes[rank - 1], pieces = ceil_div(inner, chunk), first = task % pieces * chunk;
    const Index a = strides[0][rank - 1], b = strides[1][rank - 1];
    Index outer = task / pieces;
    Run run{outer * inner + first, least(chunk, inner - first), {first * a, first * b}, {a, b}};
    for (int axis = rank - 2; axis >= 0; --axis) {
      run.offset[0] += outer % sizes[axis] * strides[0][axis];
      run.offset[1] += outer % sizes[axis] * strides[1][axis];
      outer /= sizes[axis];
    }
    return run;
  }
};

/// Serves transposes, slices, concatenation and broadcasts: operand 0 is read and operand 1 is written.
template <class T>
struct StridedCopy : Walk {
  using Acc = Wide<T>;
  const T* from;
  T* to;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Run r = locate(task);
    const T* source = from + r.offset[0];
    T* target = to + r.offset[1];
    if (r.step[0] == 1 && r.step[1] == 1) {
      for (Index i = 0; i < r.length; i += L::width)
        L::store(target + i, L::load(source + i, r.length - i), r.length - i);
    } else {
      L::each(r.length, [&](Index i) { target[i * r.step[1]] = source[i * r.step[0]]; });
    }
  }
};

enum class Operation { add, subtract, multiply, divide };

/// out = a op b with broadcasting, or with `gradient`, out = gradient * d(a op b)/d(operand `side`).
template <class T, class Out>
struct Binary : Walk {
  using Acc = Wide<T>;
  Operation operation;
  const T* a;
  const T* b;
  Out* out;
  const T* gradient = nullptr;
  int side = 0;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    using V = typename L::V;
    const Run r = locate(task);
    for (Index i = 0; i < r.length; i += L::width) {
      const Index left = r.length - i;
      const V x = r.step[0] == 0 ? V(convert<Acc>(a[r.offset[0]])) : L::load(a + r.offset[0] + i, left);
      const V y = r.step[1] == 0 ? V(convert<Acc>(b[r.offset[1]])) : L::load(b + r.offset[1] + i, left);
      V result(0);
      if (gradient) {
        // Sums and differences pass their gradient on without a kernel.
        const V g = L::load(gradient + r.flat + i, left);
        if (operation == Operation::multiply) {
          result = g * (side == 0 ? y : x);
        } else {
          result = side == 0 ? g / y : -(g / y) * (x / y);
        }
      } else {
        switch (operation) {
          case Operation::add: result = x + y; break;
          case Operation::subtract: result = x - y; break;
          case Operation::multiply: result = x * y; break;
          case Operation::divide: result = x / y; break;
        }
      }
      L::store(out + r.flat + i, result, left);
    }
  }
};

/// Its own backward, since the mask is drawn again.
template <class T>
struct Dropout : Rows {
  using Acc = Wide<T>;
  const T* x;
  T* out;
  DropoutMask mask;
  RowOwners owners;
  bool whole_examples = false;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index row) const {
    const RandomKey key = mask.key_of(owners.example(row));
    const Index element = owners.place(row) * width, at = row * width;
    const typename L::V factor(mask.apply_at<Acc>(Acc(1), key, std::uint32_t{0}));
    for (Index i = 0; i < width; i += L::width) {
      L::prefetch(x, at + i + ahead), L::prefetch(out, at + i + ahead);
      const auto value = L::load(x + at + i, width - i);
      L::store(out + at + i, whole_examples ? value * factor : mask.apply<L>(value, key, element + i), width - i);
    }
  }
};

/// A user's function of one element of each input.
template <class T, class F, int Inputs>
struct Map : Flat {
  using Acc = Wide<T>;
  F function;
  const T* inputs[Inputs];
  T* out;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    L::each(end(task) - task * chunk, [&](Index i) { at(task * chunk + i, std::make_index_sequence<Inputs>{}); });
  }

  HALFSTEP_ANY_LANES
  template <std::size_t... N>
  HALFSTEP_HOST_DEVICE void at(Index i, std::index_sequence<N...> /*inputs*/) const {
    out[i] = convert<T>(function(convert<Acc>(inputs[N][i])...));
  }
};

}  // namespace halfstep::detail::kernel
