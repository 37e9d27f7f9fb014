#pragma once

#include <halfstep/autograd/activation.hpp>
#include <halfstep/autograd/parameter_values.hpp>
#include <halfstep/backend/kernels/gemm.hpp>

#include <memory>
#include <utility>

// What an op needs in order to validate, launch and record its backward.
namespace halfstep::detail {

/// A parameter as one op saw it.
struct AnyParameterUse {
  std::shared_ptr<ParameterState> state{};
  std::uint64_t version = 0;
  bool trained = false;
  std::shared_ptr<Allocation> copy{};  ///< Of a table whose rows are out of date.

  /// The compute weights, which must not have changed since. Null without a parameter.
  const void* weights() const;
};

template <class P>
struct ParameterUse : AnyParameterUse {
  const typename P::compute* data() const { return static_cast<const typename P::compute*>(weights()); }
};

/// Notes that a parameter gets a gradient in this pass, and returns whether to add it to an earlier one.
bool reach_parameter(const std::shared_ptr<ParameterState>& state, const Pass& pass);

/// Gathers an op's inputs and parameters for its node, whatever its policy.
class NodeBuilder {
 public:
  NodeBuilder(const char* name, Runtime& runtime);
  NodeBuilder(const NodeBuilder&) = delete;
  NodeBuilder& operator=(const NodeBuilder&) = delete;
  ~NodeBuilder();

  const char* name() const { return name_; }
  bool recorded() const { return recorded_; }

  void add_input(const Runtime& owner, const std::shared_ptr<Node>& node);

  /// For an op that minds a table's backlog itself.
  AnyParameterUse use_rows(const std::shared_ptr<ParameterState>& state);

  AnyParameterUse use(const std::shared_ptr<ParameterState>& state);

  /// Null unless the op is recorded.
  std::shared_ptr<Node> finish(Index size, BackwardStep backward);

  /// Shows the result to the inspector, if there is one.
  void show(const Format& format, const std::shared_ptr<Allocation>& values, Index size, Node* node) const;

 private:
  const char* name_;
  Runtime& runtime_;
  TapeState& tape_;
  std::vector<std::shared_ptr<Node>> inputs_;
  std::vector<const ParameterState*> trains_;
  bool recorded_ = false;
};

template <class P, class D>
struct Launcher {
  static_assert(is_gpu<D> || !P::tf32_products, "halfstep: only a GPU has tf32; on the CPU, use Precision<float>.");
  static_assert(!is_gpu<D> || !are_integers(P::products),
                "halfstep: only the CPU has int16 and int8; on a GPU, use Precision<bfloat16>.");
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
  void launch(const kernel::Gemm<T, Out>& product) const {
    // The forward pass is too fragile for int8.
    constexpr Products kind = are_integers(P::products) ? Products::int16 : P::products;
    multiply<kind>(product);
  }

  /// A product that gives a gradient.
  template <class Out>
  void launch_for_gradient(const kernel::Gemm<T, Out>& product) const {
    multiply<P::products>(product);
  }

 private:
  template <Products Kind, class Out>
  void multiply(kernel::Gemm<T, Out> product) const {
    if constexpr (are_integers(Kind)) {
      detail::launch<D>(runtime, kernel::IntegerGemm<Kind, Out>{product});
    } else {
      product.tf32 = Kind == Products::tf32;
      detail::launch<D>(runtime, product);
    }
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

  [[gnu::noinline]] Backward(Node& node, const Pass& pass, Index size)
      : Launcher<P, D>{pass.runtime}, gradient(std::exchange(node.gradient, nullptr), size), node_(node), pass_(pass) {}

  using Launcher<P, D>::launch;
  template <class Out>
  void launch(const kernel::Gemm<T, Out>& product) const {
    this->launch_for_gradient(product);
  }

  /// The same step, for giving a gradient to an input of another policy.
  template <class Q>
  Backward<Q, D> as() const {
    return {node_, pass_, 0};
  }

  bool wants(int input) const { return node_.inputs[input] != nullptr; }
  kernel::Seed seed() const { return {pass_.accumulation->scale(), node_.loss_factor}; }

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
  [[gnu::noinline]] void give(int input, const Buffer<T>& part, const PartialSums& its_sums = {}) const {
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
  [[gnu::noinline]] Target target(const ParameterUse<P>& use) const {
    A* const data = static_cast<A*>(use.state->gradient_array()->data());
    return {data, reach(use)};
  }

  /// Adds to a parameter's gradient, by the end of the pass.
  void add_sums(const ParameterUse<P>& use, const PartialSums& sums) const {
    if (!use.trained) return;
    const auto [out, accumulate] = target(use);
    pass_.sums.template add<D>(this->runtime, sums, use.state.get(), out, accumulate);
  }

  /// Notes that a parameter gets a gradient, and returns whether to add it to an earlier one.
  bool reach(const ParameterUse<P>& use) const { return reach_parameter(use.state, pass_); }

  const Buffer<T> gradient;

 private:
  Node& node_;
  const Pass& pass_;
};

template <class P, class D>
class Op : public Launcher<P, D> {
  using T = typename P::compute;

 public:
  Op(const char* name, Runtime& owner) : Launcher<P, D>{owner}, node_(name, owner) {}

  template <class Q, class... Rest>
  Op(const char* name, const Activation<Q, D>& first, const Rest&... rest)
      : Op(name, runtime_of(Access::buffer(first))) {
    add_input(first);
    (add_input(rest), ...);
  }

  template <class Q>
  void add_input(const Activation<Q, D>& input) {
    node_.add_input(runtime_of(Access::buffer(input)), Access::state(input).node);
  }

  template <class Parameter>
  ParameterUse<P> use(const Parameter& parameter) {
    return {node_.use(Access::state(parameter))};
  }

  /// For an op that minds a table's backlog itself.
  template <class Parameter>
  ParameterUse<P> use_rows(const Parameter& parameter) {
    return {node_.use_rows(Access::state(parameter))};
  }

  template <class... Parts>
  void check(bool condition, const Parts&... parts) const {
    if (!condition) throw_parts({Printable(name()), Printable(": "), Printable(parts)...});
  }

  const char* name() const { return node_.name(); }
  bool recorded() const { return node_.recorded(); }

  /// Lets an audit or a diagnosis see values that are no op's result.
  void show(const Buffer<T>& values, Index size) const { node_.show(format_of<T>, values.allocation(), size, nullptr); }

  /// `backward(Backward<P, D>&)` should capture buffers, never activations, so that only what it needs stays alive.
  template <class F>
  std::shared_ptr<Node> record(Index size, F backward) {
    return node_.finish(size, recorded() ? BackwardStep(new F(std::move(backward)), &run<F>) : BackwardStep());
  }

  template <class F>
  Activation<P, D> result(const Buffer<T>& values, const Shape& shape, const Layout& layout, F backward) {
    return finish(values, shape, layout,
                  recorded() ? BackwardStep(new F(std::move(backward)), &run<F>) : BackwardStep());
  }

 private:
  template <class F>
  static void run(const void* backward, Node& node, const Pass& pass) {
    Backward<P, D> step(node, pass, node.size);
    (*static_cast<const F*>(backward))(step);
  }

  [[gnu::noinline]] Activation<P, D> finish(const Buffer<T>& values, const Shape& shape, const Layout& layout,
                                            BackwardStep backward) {
    auto out = Access::make<Activation<P, D>>(Tensor<T, D>(values, shape));
    Access::state(out).layout = layout;
    Access::state(out).node = node_.finish(values.size(), std::move(backward));
    node_.show(format_of<T>, values.allocation(), values.size(), Access::state(out).node.get());
    return out;
  }

  NodeBuilder node_;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/op.ipp>
#endif
