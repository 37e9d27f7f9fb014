#pragma once

#include <halfstep/autograd/partial_sums.hpp>
#include <halfstep/backend/kernels/step.hpp>
#include <halfstep/backend/runtime.hpp>

#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

namespace halfstep::detail {

struct ParameterState;

/// The backward passes between two steps. They share one unit, so that their gradients can simply be added:
/// each is seeded with scale / reference, and the step multiplies by reference / (scale * weight).
struct Window {
  Buffer<kernel::WindowState> state;
  double reference = 0;
  double weight = 0;
  bool open = true;
  std::vector<std::weak_ptr<ParameterState>> reached{};  ///< The parameters that got a gradient.
  std::vector<double> term_shares{};                     ///< The weight of each term of a loss, relative to the first.
  bool approximate = false;                              ///< Those shares differed between the losses.
  std::vector<const void*> summed_for{};                 ///< The optimizers whose gradients are those of all ranks.

  /// Seeding near the mean's size keeps 16-bit gradients in range, and a power of two changes no rounding.
  void start_from(double first_weight) { reference = std::exp2(std::ceil(std::log2(std::max(first_weight, 1.0)))); }
  const double* scale() const { return &state.data()->at_start.scale; }
  double share() const { return weight > 0 ? reference / weight : 0; }
};

struct Pass {
  Runtime& runtime;
  std::shared_ptr<Window> window;
  mutable UnfinishedSums sums{};
  std::function<void(std::uint64_t order)> after_node{};
};

/// One recorded op. Results own their nodes and nodes own their inputs', so dropping a result frees its history.
struct Node {
  const char* op = "";
  std::uint64_t order = 0;
  std::vector<std::shared_ptr<Node>> inputs;  ///< Null where no gradient is wanted.
  std::function<void(Node&, const Pass&)> backward;
  std::shared_ptr<Allocation> gradient;
  PartialSums gradient_sums;                  ///< Of its columns, if the kernel that made all of it gave them.
  double loss_factor = 0;                     ///< What a loss has in place of a gradient.
  std::vector<const ParameterState*> trains;  ///< Noted only with replicas.
  int site = -1;                              ///< Its number for an Inspector.

  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// A loop, since recursion through a long history would overflow the stack.
  ~Node() {
    backward = nullptr;
    while (!inputs.empty()) {
      const std::shared_ptr<Node> input = std::move(inputs.back());
      inputs.pop_back();
      if (input.use_count() != 1) continue;
      input->backward = nullptr;
      for (auto& next : input->inputs) inputs.push_back(std::move(next));
    }
  }
};

using Tape = std::map<std::uint64_t, std::shared_ptr<Node>, std::greater<>>;

/// Everything later than `after` that the roots depend on, latest op first. Throws before any work if part of it is
/// already spent.
inline Tape collect_tape(std::vector<std::shared_ptr<Node>> pending, std::uint64_t after = 0) {
  Tape tape;
  while (!pending.empty()) {
    const std::shared_ptr<Node> node = std::move(pending.back());
    pending.pop_back();
    if (!node || node->order <= after || !tape.emplace(node->order, node).second) continue;
    require(static_cast<bool>(node->backward), "backward: an earlier backward pass has already released what '",
            node->op, "' saved; add the losses and call backward once, or detach() the shared value");
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  return tape;
}

/// Runs each node, and frees its gradient and saved values straight away.
inline void run_tape(Tape tape, const Pass& pass) {
  for (; !tape.empty(); tape.erase(tape.begin())) {
    Node& node = *tape.begin()->second;
    if (pass.runtime.inspector) pass.runtime.inspector->before_backward(node);
    std::exchange(node.backward, nullptr)(node, pass);
    if (pass.runtime.inspector) pass.runtime.inspector->after_backward(node);
    node.inputs.clear();
    node.gradient_sums = {};
    if (pass.after_node) pass.after_node(node.order);
  }
  pass.sums.finish(pass.runtime);
}

}  // namespace halfstep::detail
