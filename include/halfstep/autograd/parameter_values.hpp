#pragma once

#include <halfstep/autograd/parameter_state.hpp>

#include <algorithm>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

// Values pass between the host and a parameter a piece at a time, so that no second copy is held.
namespace halfstep::detail {

inline constexpr Index piece_size = Index{1} << 18;

/// Some of the master's values, or the best that is left of them.
void read_piece(const ParameterState& state, Index first, std::span<float> piece);
void read_piece(const ParameterState& state, Index first, std::span<double> piece);

/// All of them, as float or double.
template <class A>
std::vector<A> read_values(const ParameterState& state) {
  state.runtime();
  std::vector<A> values(state.size());
  for (Index first = 0; first < std::ssize(values); first += piece_size)
    read_piece(state, first, std::span(values).subspan(first, least(piece_size, std::ssize(values) - first)));
  return values;
}

/// The true gradient, in the accumulator's type. Zeros if there is none.
template <class A>
std::vector<A> read_gradient(const ParameterState& state) {
  if (!state.gradient.present || state.statistic) return std::vector<A>(state.size());
  std::vector<A> all;
  if (state.sparse.table) {
    const RowGradient& gradient = state.sparse.table->gradient;
    const Index width = state.width();
    const std::vector<A> packed = Buffer<A>(gradient.values, std::ssize(gradient.rows) * width).read();
    all.resize(state.size());
    for (Index i = 0; i < std::ssize(gradient.rows); ++i)
      std::copy_n(packed.begin() + i * width, width, all.begin() + gradient.rows[i] * width);
  } else {
    all = Buffer<A>(state.gradient.values, state.size()).read();
  }
  if (const auto& accumulation = state.gradient.accumulation) {
    const auto unit = static_cast<A>(state.gradient_share() / accumulation->state.read()[0].at_start.scale);
    for (A& value : all) value *= unit;
  }
  return all;
}

/// Gives `take` each piece in turn, in the master's own type, which has `type->master_bytes`.
void read_master_bytes(const ParameterState& state, const std::function<void(std::span<const std::byte>)>& take);

/// Fills or changes the piece of a parameter that starts at `first`. It is made from a function `(first, piece)` that
/// takes spans of both float and double, since a parameter's accumulator may be either.
struct PieceFunction {
  std::function<void(Index first, std::span<float> piece)> floats;
  std::function<void(Index first, std::span<double> piece)> doubles;

  template <class F, class = std::enable_if_t<!std::is_same_v<F, PieceFunction>>>
  PieceFunction(const F& function) : floats(function), doubles(function) {}

  void operator()(Index first, std::span<float> piece) const { floats(first, piece); }
  void operator()(Index first, std::span<double> piece) const { doubles(first, piece); }
};

/// Whether a source owns what it refers to, and would give the same values again.
enum class Repeatable { no, yes };

/// Sets all values. A parameter that had none gets them only once the source has delivered everything.
void write_values(ParameterState& state, Runtime& runtime, const PieceFunction& source,
                  Repeatable again = Repeatable::no);

void assign_values(ParameterState& state, std::span<const float> values);
void assign_values(ParameterState& state, std::span<const double> values);

/// From a source that owns what it refers to, so that a frozen parameter needs no master.
void write_doubles(ParameterState& state, const std::function<void(Index, std::span<double>)>& source);

/// `change` must own what it refers to. A parameter without a master still needs none.
void change_values(ParameterState& state, const PieceFunction& change);

/// Gives a parameter that has no values its first ones, from the context's seed and its path.
void initialize_values(ParameterState& state, Runtime& runtime);

/// Freezing drops a master that can be read again from its source, and thawing brings it back.
void set_frozen(ParameterState& state, bool frozen);

/// Whether the weights are finite in the compute type.
bool weights_are_finite(const ParameterState& state);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/parameter_values.ipp>
#endif
