#pragma once

#include <halfstep/autograd/activation.hpp>
#include <halfstep/autograd/parameter_values.hpp>
#include <halfstep/backend/kernels/gemm.hpp>

#include <memory>
#include <utility>

// What an op needs in order to validate, launch and record its backward.
namespace halfstep::detail {

/// A parameter as one op saw it.
template <class P>
struct ParameterUse {
  std::shared_ptr<ParameterState> state{};
  std::uint64_t version = 0;
  bool trained = false;
  std::shared_ptr<Allocation> copy{};  ///< Of a table whose rows are out of date.

  const typename P::compute* data() const {
    if (!state) return nullptr;
    require(state->version == version, "backward: the parameter '", state->path,
            "' has changed since the forward pass");
    return static_cast<const typename P::compute*>((copy ? copy : state->compute)->data());
  }
};

template <class P, class D>
struct Launcher {
  static_assert(is_gpu<D> || !P::tf32_products, "halfstep: only a GPU has tf32; on the CPU, use Precision<float>.");
  using T = typename P::compute;
  Runtime& runtime;

  template <class Element = T>
  Buffer<Element> allocate(Index size) const {
    return {runtime, size};
  }

  template <class Kernel>
  void launch(const Kernel& kernel) const {
    detail::launch<D>(runtime, kernel);
  }
  template <class Out>
  void launch(kernel::Gemm<T, Out> product) const {
    product.tf32 = P::tf32_products;
    detail::launch<D>(runtime, product);
  }
};

/// An op's view of the backward pass.
template <class P, class D>
class Backward : public Launcher<P, D> {
  using T = typename P::compute;
  using A = typename P::accumulator;

 public:
  struct Target {
    A* data;
    bool accumulate;
  };

  Backward(Node& node, const Pass& pass, Index size)
      : Launcher<P, D>{pass.runtime}, gradient(std::move(node.gradient), size), node_(node), pass_(pass) {}

  /// The same step, for giving a gradient to an input of another policy.
  template <class Q>
  Backward<Q, D> as() const {
    return {node_, pass_, 0};
  }

  bool wants(int input) const { return node_.inputs[input] != nullptr; }
  kernel::Seed seed() const { return {pass_.window->scale(), node_.loss_factor}; }

  /// Memory for an elementwise function of the gradient: the gradient's own, if nothing else reads it.
  Buffer<T> reuse_gradient() const {
    return gradient.allocation().use_count() == 1 ? gradient : this->allocate(gradient.size());
  }

  /// The gradient that an input has gathered so far, if a kernel may add to it in place.
  T* partial_gradient(int input) const {
    node_.inputs[input]->gradient_sums = {};
    const auto& sum = node_.inputs[input]->gradient;
    return sum.use_count() == 1 ? static_cast<T*>(sum->data()) : nullptr;
  }

  /// The partial sums of the gradient's columns, if it came with them.
  const PartialSums& gradient_sums() const { return node_.gradient_sums; }

  /// Adds to an input's gradient.
  void give(int input, const Buffer<T>& part, const PartialSums& its_sums = {}) const {
    if (!wants(input)) return;
    auto& sum = node_.inputs[input]->gradient;
    node_.inputs[input]->gradient_sums = sum ? PartialSums{} : its_sums;
    if (!sum) {
      sum = part.allocation();
      return;
    }
    const Buffer<T> total = sum.use_count() == 1 ? Buffer<T>(sum, part.size()) : this->allocate(part.size());
    this->launch(kernel::Convert<T, T>{{part.size()}, part.data(), total.data(), static_cast<const T*>(sum->data())});
    sum = total.allocation();
  }

  /// Where a parameter's gradient goes. The first write after a step overwrites, so nothing is ever cleared.
  Target target(const ParameterUse<P>& use) const {
    A* const data = use.state->template gradient_buffer<A>().data();
    return {data, reach(use)};
  }

  /// Adds to a parameter's gradient, by the end of the pass.
  void add_sums(const ParameterUse<P>& use, const PartialSums& sums) const {
    if (!use.trained) return;
    const auto [out, accumulate] = target(use);
    pass_.sums.template add<D>(this->runtime, sums, use.state.get(), out, accumulate);
  }

  /// Notes that a parameter gets a gradient, and returns whether to add it to an earlier one.
  bool reach(const ParameterUse<P>& use) const {
    ParameterState& state = *use.state;
    pass_.sums.make_way(this->runtime, &state);
    if (state.has_gradient && state.window != pass_.window) {
      require(state.window != nullptr, "backward: the gradient of '", state.path,
              "' has been unscaled or assigned; step, or clear the gradients, before the next backward pass");
      require(!state.window->open, "backward: '", state.path, "' still holds a gradient from another loss scaler");
    }
    const bool accumulate = state.has_gradient && state.window == pass_.window;
    if (!accumulate) pass_.window->reached.push_back(use.state);
    state.has_gradient = true;
    state.window = pass_.window;
    state.origin = pass_.window.get();
    return accumulate;
  }

  const Buffer<T> gradient;

 private:
  Node& node_;
  const Pass& pass_;
};

template <class P, class D>
class Op : public Launcher<P, D> {
  using T = typename P::compute;

 public:
  Op(const char* name, Runtime& owner) : Launcher<P, D>{owner}, name_(name) {}

  template <class Q, class... Rest>
  Op(const char* name, const Activation<Q, D>& first, const Rest&... rest)
      : Op(name, runtime_of(Access::buffer(first))) {
    add_input(first);
    (add_input(rest), ...);
  }

  template <class Q>
  void add_input(const Activation<Q, D>& input) {
    check(&runtime_of(Access::buffer(input)) == &this->runtime, "its inputs belong to different contexts");
    inputs_.push_back(this->runtime.recording ? Access::state(input).node : nullptr);
    recorded_ |= inputs_.back() != nullptr;
  }

  template <class Parameter>
  ParameterUse<P> use(const Parameter& parameter) {
    ParameterUse<P> whole = use_rows(parameter);
    ParameterState& state = *whole.state;
    if (whole.trained && !state.dense) state.make_dense();
    if (state.backlog()) {
      whole.copy = this->allocate(state.size()).allocation();
      state.by_rows->kernels->catch_up(this->runtime, state, {state.shape[0], nullptr, 0, whole.copy->data()});
    }
    return whole;
  }

  /// For an op that minds a table's backlog itself.
  template <class Parameter>
  ParameterUse<P> use_rows(const Parameter& parameter) {
    const std::shared_ptr<ParameterState>& state = Access::state(parameter);
    check(state != nullptr, "a parameter has been moved from");
    check(!state->user_gradient, "a ParameterView is for kernels of your own; give ops a Parameter");
    const Runtime& owner = state->runtime();
    const bool trained = this->runtime.recording && !state->frozen && state->has_master();
    check(&owner == &this->runtime || !trained, "the parameter '", state->path,
          "' belongs to another context, which may read it only in evaluation() or no_grad()");
    check(owner.options.device_index == this->runtime.options.device_index, "the parameter '", state->path,
          "' is on another GPU");
    check(!owner.shapes_only() || this->runtime.shapes_only(), "the parameter '", state->path,
          "' belongs to a dry run, or to a context that is planning");
    if (trained && this->runtime.trace) preserve(*this->runtime.trace, state);
    recorded_ |= trained;
    if (trained && this->runtime.team) trains_.push_back(state.get());
    if (this->runtime.inspector) this->runtime.inspector->uses(state->path);
    this->runtime.used_versions += RandomKey{reinterpret_cast<std::uintptr_t>(state.get())}.fork(state->version).value;
    return {state, state->version, trained};
  }

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    require(condition, name_, ": ", parts...);
  }

  const char* name() const { return name_; }
  bool recorded() const { return recorded_; }

  /// `backward(Backward<P, D>&)` should capture buffers, never activations, so that only what it needs stays alive.
  template <class F>
  std::shared_ptr<Node> record(Index size, F backward) {
    if (!recorded_) return nullptr;
    auto node = std::make_shared<Node>();
    node->op = name_;
    node->order = ++this->runtime.recorded_ops;
    node->inputs = std::move(inputs_);
    node->trains = std::move(trains_);
    node->backward = [size, backward = std::move(backward)](Node& self, const Pass& pass) {
      Backward<P, D> step(self, pass, size);
      backward(step);
    };
    return node;
  }

  template <class F>
  Activation<P, D> result(const Buffer<T>& values, const Shape& shape, const Layout& layout, F backward) {
    auto out = Access::make<Activation<P, D>>(Tensor<T, D>(values, shape));
    Access::state(out).layout = layout;
    Access::state(out).node = record(values.size(), std::move(backward));
    if (this->runtime.inspector) inspect(values, Access::state(out).node.get());
    return out;
  }

 private:
  [[gnu::cold, gnu::noinline]] void inspect(const Buffer<T>& values, Node* node) const {
    const int site = this->runtime.inspector->produced(name_, format_of<T>, values.allocation(), values.size());
    if (node != nullptr) node->site = site;
  }

  const char* name_;
  std::vector<std::shared_ptr<Node>> inputs_;
  std::vector<const ParameterState*> trains_;
  bool recorded_ = false;
};

}  // namespace halfstep::detail
