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

  static Rerun at(const Runtime& runtime) {
    return {runtime.random, runtime.training, runtime.recomputing, runtime.recorded_ops, runtime.used_versions};
  }
  std::pair<std::uint64_t, std::uint64_t> work_since(const Runtime& runtime) const {
    return {runtime.recorded_ops - ops, runtime.used_versions - versions};
  }
};

/// The nodes up to number `last` that those of a tape lead to.
inline std::vector<std::shared_ptr<Node>> inputs_of(const Tape& tape, std::uint64_t last) {
  std::vector<std::shared_ptr<Node>> inputs;
  for (const auto& inner : tape) {
    for (const auto& input : inner.second->inputs) {
      if (input && input->order <= last) inputs.push_back(input);
    }
  }
  return inputs;
}

/// Records again as at `start`, and then goes back to how things are now.
template <class F>
auto run_as_at(const Rerun& start, Runtime& runtime, const F& run) {
  struct Restore {
    Runtime& device;
    RandomPosition random;
    ~Restore() { device.random = random; }
  } const restore{runtime, std::exchange(runtime.random, start.random)};
  const Recomputing nested(runtime, start.recomputing);
  const auto mode =
      Access::make<ModeScope>(std::static_pointer_cast<Runtime>(runtime.shared_from_this()), start.training, true);
  return run();
}

}  // namespace detail

/// block(x, more...), but keeping only the arguments: the backward pass runs the block again, and gives the same bits.
/// The block and the arguments are copied. What they refer to, such as the model, must last until then.
template <class Block, class P, class D, class... More>
auto recompute(Block block, const Activation<P, D>& x, const More&... more) {
  detail::Runtime& runtime = detail::runtime_of(x.context());
  const auto start = detail::Rerun::at(runtime);
  // Recorded as usual, since that finds what the result depends on, and may round otherwise than inference does.
  auto result = block(x, more...);
  std::shared_ptr<detail::Node>& node = detail::Access::state(result).node;
  if (!node || node->order <= start.ops) return result;

  auto whole = std::make_shared<detail::Node>();
  whole->op = "recompute";
  whole->backward = [=, work = start.work_since(runtime)](detail::Node& self, const detail::Pass& pass) {
    const auto now = detail::Rerun::at(pass.runtime);
    // Its nodes lead to the inputs' own, so gradients add up there in the order that they would have without this.
    auto root = detail::run_as_at(start, pass.runtime, [&] {
      const auto again = block(x, more...);
      return detail::Access::state(again).node;
    });
    const bool same_work = root && now.work_since(pass.runtime) == work;
    if (root) root->gradient = std::move(self.gradient), root->gradient_sums = self.gradient_sums;
    auto tape = same_work ? detail::collect_tape({std::move(root)}, now.ops) : detail::collect_tape({});
    detail::require(same_work && detail::inputs_of(tape, now.ops) == self.inputs,
                    "recompute: the block ran differently the second time; its parameters, its control flow or a "
                    "variable that it captures by reference has changed since the forward pass");
    detail::run_tape(std::move(tape), pass);
  };
  const detail::Tape inside = detail::collect_tape({node}, start.ops);
  whole->inputs = detail::inputs_of(inside, start.ops);
  for (const auto& inner : inside)
    whole->trains.insert(whole->trains.end(), inner.second->trains.begin(), inner.second->trains.end());
  whole->order = ++runtime.recorded_ops;
  node = std::move(whole);
  return result;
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
