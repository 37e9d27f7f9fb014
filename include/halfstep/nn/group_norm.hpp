#pragma once

#include <halfstep/ops/group_norm.hpp>

namespace halfstep {

/// For `GroupNorm`.
struct GroupNormOptions {
  double epsilon = 1e-5;
};

/// Normalises each group of channels of [examples, ..., channels] over one example, with statistics in the
/// accumulator's type (Wu and He, 2018). So unlike BatchNorm, it gives the same for any micro-batch.
template <class P, class D = Cpu>
class GroupNorm {
 public:
  GroupNorm(Index groups, Index channels, const GroupNormOptions& options = {})
      : weight({channels}, init::constant(1)), bias({channels}), groups_(groups), epsilon_(options.epsilon) {
    detail::require(groups > 0 && channels % groups == 0, "GroupNorm: ", channels, " channels do not divide into ",
                    groups, " groups");
    detail::require(epsilon_ >= 0, "GroupNorm: epsilon must not be negative, but is ", epsilon_);
  }

  Activation<P, D> operator()(const Activation<P, D>& x) const {
    return detail::group_norm(x, weight, bias, groups_, epsilon_);
  }

  void visit(auto&& f) {
    f("weight", weight);
    f("bias", bias);
  }

  Parameter<P, D> weight, bias;

 private:
  Index groups_;
  double epsilon_;
};

}  // namespace halfstep
