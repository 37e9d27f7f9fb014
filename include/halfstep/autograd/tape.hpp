#pragma once

#include <halfstep/autograd/inspector.hpp>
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

/// What recording keeps for each context.
struct TapeState {
  static constexpr std::string_view part_name = "tape";

  std::uint64_t recorded_ops = 0;
  std::uint64_t used_versions = 0;  ///< A hash of the parameters that ops have read, and of their versions.
  /// For the gradients that are made now. Those of one step only take the place of activations that have been freed.
  Purpose gradient_purpose = Purpose::gradients;
  Inspector* inspector = nullptr;
  /// Called before a trace changes a parameter. The planner sets it, so that other programs do not compile it.
  void (*preserve)(Trace&, const std::shared_ptr<ParameterState>&) = nullptr;
  bool has_model = false;  ///< Whether any parameter has been given values here.
};

TapeState& tape_state(Runtime& runtime);

/// The backward passes between two steps. They share one unit, so that their gradients can simply be added:
/// each is seeded with scale / reference, and the step multiplies by reference / (scale * weight).
struct Accumulation {
  Buffer<kernel::AccumulationState> state;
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
  std::shared_ptr<Accumulation> accumulation;
  mutable UnfinishedSums sums{};
  std::function<void(std::uint64_t order)> after_node{};
};

/// A node's backward step. Each op of each policy makes one, and std::function takes several times as long to compile.
class BackwardStep {
 public:
  using Run = void (*)(const void* closure, Node&, const Pass&);

  BackwardStep() = default;
  template <class F>
  BackwardStep(F* closure, Run run) : closure_(closure, &destroy<F>), run_(run) {}

  explicit operator bool() const { return closure_ != nullptr; }
  void operator()(Node& node, const Pass& pass) const { run_(closure_.get(), node, pass); }

 private:
  template <class F>
  static void destroy(void* closure) {
    delete static_cast<F*>(closure);
  }

  std::unique_ptr<void, void (*)(void*)> closure_{nullptr, nullptr};
  Run run_ = nullptr;
};

/// One recorded op. Results own their nodes and nodes own their inputs', so dropping a result frees its history.
struct Node {
  const char* op = "";
  std::uint64_t order = 0;
  std::vector<std::shared_ptr<Node>> inputs;  ///< Null where no gradient is wanted.
  Index size = 0;                             ///< Of its result; 0 for a loss.
  BackwardStep backward;
  std::shared_ptr<Allocation> gradient;
  PartialSums gradient_sums;                  ///< Of its columns, if the kernel that made all of it gave them.
  double loss_factor = 0;                     ///< What a loss has in place of a gradient.
  std::vector<const ParameterState*> trains;  ///< Noted only with replicas.
  int site = -1;                              ///< Its number for an Inspector.

  Node() = default;
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  /// A loop, since recursion through a long history would overflow the stack.
  ~Node();
};

using Tape = std::map<std::uint64_t, std::shared_ptr<Node>, std::greater<>>;

/// Everything later than `after` that the roots depend on, latest op first. Throws before any work if part of it is
/// already spent.
Tape collect_tape(std::vector<std::shared_ptr<Node>> pending, std::uint64_t after = 0);

/// Runs each node, and frees its gradient and saved values straight away.
void run_tape(Tape tape, const Pass& pass);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/tape.ipp>
#endif
