#pragma once

#include <halfstep/backend/kernels/functions.hpp>

namespace halfstep::detail::kernel {

/// A contiguous row-major matrix, or a batch of them. If `transposed`, the product reads its transpose.
template <class T>
struct Operand {
  const T* data;
  bool transposed = false;
};

/// c[m, n] = a[m, k] b[k, n] + bias[n], summed in Wide<T>; then activated = function(c).
template <class T, class Out>
struct Gemm {
  Index m, n, k;
  Operand<T> a, b;
  Out* c;
  bool accumulate = false;
  Index batch = 1;
  const Out* bias = nullptr;
  Function function = Function::identity;
  Out* activated = nullptr;  ///< May be `c`.
  bool tf32 = false;         ///< Whether a GPU may round the operands to that format.
};

/// The same on the CPU, with the operands rounded to int16 or to int8.
template <Products Kind, class Out>
struct IntegerGemm : Gemm<bfloat16, Out> {
  /// A narrow product waits for memory, so rounding would only add work, and it is done in bfloat16. A layer's rows,
  /// which depend on the batch, have no say in that: they are `k` for a weight's gradient, and otherwise `m`.
  bool is_rounded() const {
    constexpr Index narrowest = 64;
    const Index other_side = this->a.transposed ? this->m : this->k;
    return this->batch == 1 && this->m > 0 && this->k > 0 && least(this->n, other_side) >= narrowest;
  }
};

}  // namespace halfstep::detail::kernel
