#pragma once

#include <halfstep/autograd/op.hpp>

#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace halfstep {

/// Weights that an optimizer can train. Constructing one only describes it; a context gives it values.
template <class P, class D = Cpu>
class Parameter {
  using A = typename P::accumulator;

 public:
  explicit Parameter(const Shape& shape, Initializer initializer = init::constant(0))
      : state_(std::make_shared<detail::ParameterState>(detail::ParameterState{shape, std::move(initializer)})) {
    state_->statistic = detail::is_running<P>;
  }

  // A copy would either tie weights or duplicate them, and both would surprise someone. To tie, use one twice.
  Parameter(Parameter&&) noexcept = default;
  Parameter& operator=(Parameter&&) noexcept = default;

  const Shape& shape() const { return state_->shape; }
  bool initialized() const { return state_->compute != nullptr; }

  /// A frozen parameter gets no gradient, and no optimizer touches it. If it is still as it was loaded or initialised,
  /// it needs no master copy either.
  bool frozen() const { return state_->frozen; }
  void set_frozen(bool frozen) { detail::set_frozen(*state_, frozen); }

  /// The master weights.
  std::vector<A> values() const { return detail::read_values<A>(*state_); }

  template <class Range = std::initializer_list<double>>
  void assign(const Range& values) {
    detail::assign_values(*state_, checked(values, "assign"));
  }

  bool has_gradient() const { return state_->has_gradient && !detail::is_running<P>; }

  /// The gradient of the mean loss since the last step, whatever the loss scale. Zeros if there is none.
  std::vector<A> gradient() const {
    if (!has_gradient()) return std::vector<A>(state_->size());
    std::vector<A> values = state_->by_rows ? spread_rows() : state_->gradient_buffer<A>().read();
    if (const auto& window = state_->window) {
      const auto unit = static_cast<A>(state_->gradient_share() / window->state.read()[0].at_start.scale);
      for (A& value : values) value *= unit;
    }
    return values;
  }

  /// Sets the gradient that the next step uses, without any loss scale.
  template <class Range = std::initializer_list<double>>
  void assign_gradient(const Range& values) {
    state_->runtime().refuse_while_planning("assign a gradient");
    detail::require(!frozen() && state_->has_master() && !detail::is_running<P>, "assign_gradient: '", state_->path,
                    "' is not being trained");
    const auto wide = checked(values, "assign_gradient");
    state_->make_dense();
    state_->gradient_buffer<A>().write(0, wide);
    state_->has_gradient = true;
    state_->window = nullptr;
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

  std::vector<A> spread_rows() const {
    const detail::RowGradient& gradient = state_->by_rows->gradient;
    const Index width = state_->width();
    const std::vector<A> packed = detail::Buffer<A>(gradient.values, std::ssize(gradient.rows) * width).read();
    std::vector<A> all(state_->size());
    for (Index i = 0; i < std::ssize(gradient.rows); ++i)
      std::copy_n(packed.begin() + i * width, width, all.begin() + gradient.rows[i] * width);
    return all;
  }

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
