#pragma once

#include <halfstep/ops/dropout.hpp>

namespace halfstep {

/// `dropout` as a layer. It has no weights, so one type serves every policy and device.
class Dropout {
 public:
  explicit Dropout(double rate) : rate_(rate) {
    detail::require(rate >= 0 && rate < 1, "Dropout: the rate must be in [0, 1), but is ", rate);
  }

  template <class P, class D>
  Activation<P, D> operator()(const Activation<P, D>& x) const {
    return dropout(x, rate_);
  }

  double rate() const { return rate_; }
  void visit(auto&& /*f*/) {}

 private:
  double rate_;
};

}  // namespace halfstep
