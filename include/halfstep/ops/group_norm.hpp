#pragma once

#include <halfstep/autograd/parameter.hpp>
#include <halfstep/backend/kernels/group_norm.hpp>
#include <halfstep/ops/summation.hpp>

namespace halfstep::detail {

template <class P, class D, class Kernel>
void launch_stages(const Launcher<P, D>& launcher, Kernel kernel, std::initializer_list<kernel::GroupStage> stages) {
  for (const kernel::GroupStage stage : stages) {
    kernel.stage = stage;
    launcher.launch(kernel);
  }
}

/// Keeps only its input, and two numbers for each example and channel.
template <class P, class D>
Activation<P, D> group_norm(const Activation<P, D>& x, const Parameter<P, D>& scale, const Parameter<P, D>& shift,
                            Index groups, double epsilon) {
  using A = typename P::accumulator;
  using Stage = kernel::GroupStage;
  Op<P, D> op("group_norm", x);
  const auto weight = op.use(scale);
  const auto bias = op.use(shift);
  const Shape& shape = x.shape();
  op.check(shape.rank() >= 2 && Shape{shape[-1]} == scale.shape() && shift.shape() == scale.shape() &&
               shape[-1] % groups == 0,
           "'", weight.state->path, "' needs [examples, ..., ", scale.shape().elements(), "] in ", groups,
           " groups, but got the shape ", shape);
  const auto& input = Access::buffer(x);
  const Index per_example = shape[0] * shape[-1];
  const Buffer<A> statistics(op.runtime, 2 * per_example);
  const kernel::GroupNorm<typename P::compute> common{.examples = shape[0],
                                                      .positions = shape.elements(1, shape.rank() - 1),
                                                      .channels = shape[-1],
                                                      .groups = groups,
                                                      .epsilon = static_cast<A>(epsilon),
                                                      .x = input.data(),
                                                      .weight = weight.data(),
                                                      .bias = bias.data(),
                                                      .mean = statistics.data(),
                                                      .inverse_deviation = statistics.data() + per_example};
  const Index per_block = per_example * common.blocks();

  const Buffer<A> moments(op.runtime, 2 * per_block, Purpose::workspace);
  const auto out = op.allocate(input.size());
  auto forward = common;
  forward.first_sums = moments.data();
  forward.second_sums = moments.data() + per_block;
  forward.out = out.data();
  launch_stages(op, forward, {Stage::moments, Stage::join_moments, Stage::output});

  return op.result(out, shape, layout_of(x),
                   [common, input, statistics, weight, bias, per_example, per_block](auto& back) {
                     const Buffer<A> sums(back.runtime, 2 * per_block, Purpose::workspace);
                     auto kernel = common;
                     kernel.weight = weight.data();
                     kernel.bias = bias.data();
                     kernel.first_sums = sums.data();
                     kernel.second_sums = sums.data() + per_block;
                     kernel.gradient = back.gradient.data();
                     launch_stages(back, kernel, {Stage::gradient_sums});
                     for (const auto& [parameter, parts] :
                          {std::pair(&bias, kernel.first_sums), std::pair(&weight, kernel.second_sums)}) {
                       if (!parameter->trained) continue;
                       const auto [sum, accumulate] = back.target(*parameter);
                       sum_along<D>(back.runtime, {1, kernel.examples * kernel.blocks(), kernel.channels}, parts,
                                    nullptr, sum, accumulate);
                     }
                     if (!back.wants(0)) return;
                     const Buffer<A> totals(back.runtime, 2 * per_example, Purpose::workspace);
                     const auto dx = back.reuse_gradient();
                     kernel.gradient_mean = totals.data();
                     kernel.projection = totals.data() + per_example;
                     kernel.out = dx.data();
                     launch_stages(back, kernel, {Stage::join_gradients, Stage::input_gradient});
                     back.give(0, dx);
                   });
}

}  // namespace halfstep::detail
