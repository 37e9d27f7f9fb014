#pragma once

#include <halfstep/autograd/op.hpp>

#include <utility>

namespace halfstep {
namespace detail {

/// What a block's two runs must share, and what shows that they did.
struct Rerun {
  RandomPosition random;
  bool training, recomputing;
  std::uint64_t ops, versions;

  static Rerun at(Runtime& runtime);
  std::pair<std::uint64_t, std::uint64_t> work_since(Runtime& runtime) const;
};

/// Runs a block again, and returns its result's node.
using RunBlock = std::function<std::shared_ptr<Node>()>;

/// One node in place of those that a block has recorded since `start`. Its backward step runs the block again.
std::shared_ptr<Node> collapse_block(const std::shared_ptr<Node>& result, const Rerun& start, Runtime& runtime,
                                     RunBlock run_block);

/// block(), which the backward pass runs again.
template <class Block>
auto recompute_on(Runtime& runtime, Block block) {
  const auto start = Rerun::at(runtime);
  // Recorded as usual, since that finds what the result depends on, and may round otherwise than inference does.
  auto result = block();
  std::shared_ptr<Node>& node = Access::state(result).node;
  if (!node || node->order <= start.ops) return result;
  node = collapse_block(node, start, runtime, [block = std::move(block)] {
    const auto again = block();
    return Access::state(again).node;
  });
  return result;
}

}  // namespace detail

/// block(x, more...), but keeping only the arguments: the backward pass runs the block again, and gives the same bits.
/// The block and the arguments are copied. What they refer to, such as the model, must last until then.
///
/// Blocks may nest. It is an error if the second run records other ops, parameters or inputs, or finds that a parameter
/// has changed.
template <class Block, class P, class D, class... More>
auto recompute(Block block, const Activation<P, D>& x, const More&... more) {
  return detail::recompute_on(detail::runtime_of(x.context()),
                              [own = std::move(block), x, more...] { return own(x, more...); });
}

/// The same while context.recomputing(), and otherwise the block by itself. With this around each of a model's layers,
/// the Trainer can recompute them when memory is short.
template <class Block, class P, class D, class... More>
auto recompute_if_needed(Block block, const Activation<P, D>& x, const More&... more) {
  detail::Runtime& runtime = detail::runtime_of(x.context());
  if (runtime.trace) runtime.trace->may_recompute = true;
  return runtime.recomputing ? recompute(std::move(block), x, more...) : block(x, more...);
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/recompute.ipp>
#endif
