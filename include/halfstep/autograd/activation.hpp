#pragma once

#include <halfstep/autograd/context.hpp>
#include <halfstep/autograd/sequences.hpp>
#include <halfstep/autograd/tape.hpp>
#include <halfstep/tensor/printing.hpp>

#include <type_traits>
#include <utility>
#include <vector>

namespace halfstep {

/// A value that flows through a model: a tensor of P's compute type, with the ops that made it.
/// When its rows are the tokens of unpadded sequences it knows so, and ops that keep the rows keep that knowledge.
template <class P, class D = Cpu>
class Activation {
 public:
  Activation() = default;
  // Out of line, since a model copies and drops many, and inlining that slows builds.
  [[gnu::noinline]] Activation(const Activation&) = default;
  [[gnu::noinline]] Activation& operator=(const Activation&) = default;
  [[gnu::noinline]] Activation(Activation&&) noexcept = default;
  [[gnu::noinline]] Activation& operator=(Activation&&) noexcept = default;
  [[gnu::noinline]] ~Activation() = default;

  /// Exists to turn a mismatch into one readable sentence.
  template <class Q, class E>
  Activation(const Activation<Q, E>& /*other*/) {
    static_assert(std::is_same_v<P, Q>,
                  "halfstep: this activation has another precision than the layer or op that it is given to; convert "
                  "it with hs::cast<P>(x).");
    static_assert(std::is_same_v<D, E>,
                  "halfstep: this activation is on another device than the layer or op that it is given to.");
  }

  const Shape& shape() const { return state_.tensor.shape(); }
  const Tensor<typename P::compute, D>& tensor() const { return state_.tensor; }
  Context<D> context() const { return detail::Access::make<Context<D>>(detail::runtime_of(buffer())); }
  bool requires_grad() const { return state_.node != nullptr; }

  /// The lengths of the sequences that the rows form; empty for an ordinary tensor.
  std::vector<std::int32_t> lengths() const {
    return state_.layout ? state_.layout->lengths : std::vector<std::int32_t>{};
  }

  /// The same values, through which no gradient flows.
  Activation detach() const {
    Activation result = *this;
    result.state_.node = nullptr;
    return result;
  }

  /// Waits for the device and converts.
  template <class T = typename P::accumulator>
  std::vector<T> to_vector() const {
    return state_.tensor.template to_vector<T>();
  }
  template <class T = typename P::accumulator>
  HostTensor<T> to_host() const {
    return {shape(), to_vector<T>()};
  }

  /// Its precision, device and shape, and then its values. Waits for the device.
  friend std::ostream& operator<<(std::ostream& out, const Activation& x) {
    const std::vector<double> values = x.template to_vector<double>();
    out << precision_name<P>() << " on " << D::name << ", shape " << x.shape() << (x.shape().rank() > 1 ? ":\n" : ": ");
    detail::print_values(out, x.shape(), values);
    return out;
  }

 private:
  friend detail::Access;
  explicit Activation(Tensor<typename P::compute, D> tensor) : state_{std::move(tensor)} {}
  const auto& buffer() const { return detail::Access::buffer(state_.tensor); }

  struct State {
    Tensor<typename P::compute, D> tensor{};
    std::shared_ptr<detail::Node> node{};
    detail::Layout layout{};
  } state_;
};

namespace detail {

/// An argument that must match a policy which another argument decides.
template <class P, class D>
using Matching = std::type_identity_t<Activation<P, D>>;

template <class T>
const Layout& layout_of(const T& object) {
  return Access::state(object).layout;
}

}  // namespace detail
}  // namespace halfstep
