#pragma once

#include <halfstep/autograd/op.hpp>

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace halfstep {

/// Weights that an optimizer can train. Constructing one only describes it; a context gives it values. It cannot be
/// copied.
template <class P, class D = Cpu>
class Parameter {
  using A = typename P::accumulator;

 public:
  explicit Parameter(const Shape& shape, Initializer initializer = init::constant(0))
      : state_(detail::make_parameter(shape, std::move(initializer), detail::is_running<P>)) {}
  // A copy would either tie weights or duplicate them, and both would surprise someone. To tie, use one twice.
  Parameter(Parameter&&) noexcept = default;
  Parameter& operator=(Parameter&&) noexcept = default;

  const Shape& shape() const { return state_->shape; }
  bool initialized() const { return state_->compute != nullptr; }

  /// A frozen parameter gets no gradient, and no optimizer touches it. If it is still as it was loaded or initialised,
  /// it needs no master copy either.
  ///
  /// Its fp32 values are then fetched from their file or seed again when it is saved, read or unfrozen, so that file
  /// stays open while the model lives. One that is frozen after it has been trained keeps its master copy, and the
  /// optimizer keeps its moments.
  bool frozen() const { return state_->frozen; }
  void set_frozen(bool frozen) { detail::set_frozen(*state_, frozen); }

  /// The master weights.
  std::vector<A> values() const { return detail::read_values<A>(*state_); }

  template <class Range = std::initializer_list<double>>
  void assign(const Range& values) {
    detail::assign_values(*state_, checked(values, "assign"));
  }

  bool has_gradient() const { return state_->gradient.present && !detail::is_running<P>; }

  /// The gradient of the mean loss since the last step, whatever the loss scale. Zeros if there is none.
  std::vector<A> gradient() const { return detail::read_gradient<A>(*state_); }

  /// Sets the gradient that the next step uses, without any loss scale.
  template <class Range = std::initializer_list<double>>
  void assign_gradient(const Range& values) {
    state_->runtime().refuse_while_planning("assign a gradient");
    detail::require(!frozen() && state_->has_master() && !detail::is_running<P>, "assign_gradient: '", state_->path,
                    "' is not being trained");
    const auto wide = checked(values, "assign_gradient");
    state_->make_dense();
    state_->gradient_buffer<A>().write(0, wide);
    state_->gradient.present = true;
    state_->gradient.accumulation = nullptr;
  }

  /// The weights as an input for any op; usually `weight.use(x.context())`.
  Activation<P, D> use(const Context<D>& context) const {
    using T = typename P::compute;
    detail::Op<P, D> op("parameter", detail::runtime_of(context));
    const auto self = op.use(*this);
    // A copy, because the optimizer changes the original in place.
    const auto copy = op.allocate(state_->size());
    op.launch(detail::kernel::Convert<T, T>{{copy.size()}, self.data(), copy.data()});
    return op.result(copy, shape(), nullptr, [self](auto& back) {
      const auto [sum, accumulate] = back.target(self);
      back.launch(
          detail::kernel::Convert<T, A>{{back.gradient.size()}, back.gradient.data(), sum, accumulate ? sum : nullptr});
    });
  }

 private:
  friend detail::Access;

  template <class Range>
  std::vector<A> checked(const Range& values, const char* op) const {
    detail::require(std::ssize(values) == state_->size(), op, ": '", state_->path, "' has the shape ", shape(),
                    ", but got ", std::size(values), " values");
    return detail::convert_all<A>(values);
  }

  std::shared_ptr<detail::ParameterState> state_;
};

/// A running statistic, in P's accumulator type. It is named, saved, loaded and frozen like any parameter, but has no
/// gradient.
template <class P, class D = Cpu>
using Statistic = Parameter<detail::Running<typename P::accumulator>, D>;

}  // namespace halfstep
