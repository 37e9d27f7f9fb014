#pragma once

#include <halfstep/autograd/tape.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <memory>
#include <utility>
#include <vector>

namespace halfstep {
namespace detail {

using AddLossKernel = void (*)(Runtime&, const kernel::AddLoss&);

struct LossTerm {
  Buffer<double> sum;
  std::shared_ptr<Node> node;
  double weight;
  double factor = 1;
};

struct LossState {
  std::vector<LossTerm> terms;
  double weight;
  AddLossKernel add_loss;

  Runtime& runtime() const { return runtime_of(terms.front().sum); }
};

/// A Loss without its device.
class AnyLoss {
 public:
  /// The mean; 0 if every label was ignored. Waits for the device.
  double value() const;

  /// The number of items, or the sum of their class weights.
  double weight() const { return state_.weight; }

 protected:
  friend Access;
  AnyLoss(LossTerm term, AddLossKernel add_loss);

  void multiply(double factor);

  void add(const AnyLoss& other);

  LossState state_;
};

/// Begins the backward passes of a step, at the scaler's present scale. `place` is where their state lies.
std::shared_ptr<Accumulation> open_accumulation(const Buffer<kernel::ScalerState>& scaler,
                                                const Buffer<kernel::AccumulationState>& place, AddLossKernel add_loss);

/// All that a loss depends on.
Tape tape_of(const AnyLoss& loss);

/// Adds a loss to the accumulation, and returns the tape that is then to be run.
Tape begin_backward(const AnyLoss& loss, Accumulation& accumulation);

}  // namespace detail

/// A sum of losses, and the weight that makes it a mean. The step divides, once, by the weight of all micro-batches.
///
/// Losses can be added, subtracted and printed, and multiplied or divided by a number. Where the terms of a sum change
/// their proportions between micro-batches or ranks, each part counts by its first term's weight, and a warning says
/// so.
template <class D = Cpu>
class Loss : public detail::AnyLoss {
 public:
  friend Loss operator*(double factor, Loss loss) {
    loss.multiply(factor);
    return loss;
  }
  friend Loss operator*(Loss loss, double factor) { return factor * std::move(loss); }
  friend Loss operator/(Loss loss, double divisor) { return 1 / divisor * std::move(loss); }
  friend Loss operator-(Loss loss) { return -1 * std::move(loss); }

  /// The sum of the two means. Among micro-batches it has the weight of `a`, or of `b` if `a` has none.
  friend Loss operator+(Loss a, const Loss& b) {
    a.add(b);
    return a;
  }
  friend Loss operator-(Loss a, const Loss& b) { return std::move(a) + -b; }

  Loss& operator+=(const Loss& other) { return *this = *this + other; }
  Loss& operator-=(const Loss& other) { return *this = *this - other; }
  Loss& operator*=(double factor) { return *this = *this * factor; }
  Loss& operator/=(double divisor) { return *this = *this / divisor; }

  /// Waits for the device.
  friend std::ostream& operator<<(std::ostream& out, const Loss& loss) { return out << loss.value(); }

 private:
  friend detail::Access;
  explicit Loss(detail::LossTerm term) : AnyLoss(std::move(term), &detail::launch<D, detail::kernel::AddLoss>) {}
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/loss.ipp>
#endif
