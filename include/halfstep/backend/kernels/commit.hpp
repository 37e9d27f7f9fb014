#pragma once

#include <halfstep/backend/kernels/update.hpp>

// A step's two kernels for running statistics, whose slots hold a staged value in place of a gradient.
namespace halfstep::detail::kernel {

/// Adds nothing to the gradients' norm, unless a staged value is not finite, which skips the step.
template <class A>
struct CheckStaged : SlotRange {
  using Acc = A;
  double* squares;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    const Piece piece = locate(task);
    typename L::V total(0);
    for (Index i = piece.first; i < piece.last; i += L::width)
      total = total + abs(L::load(static_cast<const A*>(piece.slot.gradient) + i, piece.last - i));
    const A sum = L::sum(total);
    if (L::leader()) squares[first_task + task] = math::is_finite(sum) ? 0 : sum;
  }
};

template <class A>
struct Commit : SlotRange {
  using Acc = A;
  const StepRecord* record;

  HALFSTEP_ANY_LANES
  template <class L>
  HALFSTEP_HOST_DEVICE void run(Index task) const {
    if (record->skipped) return;
    const Piece piece = locate(task);
    const A* staged = static_cast<const A*>(piece.slot.gradient);
    for (Index i = piece.first; i < piece.last; i += L::width)
      L::store(static_cast<A*>(piece.slot.master) + i, L::load(staged + i, piece.last - i), piece.last - i);
  }
};

}  // namespace halfstep::detail::kernel
