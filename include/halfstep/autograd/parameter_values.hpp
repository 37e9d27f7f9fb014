#pragma once

#include <halfstep/autograd/parameter_state.hpp>
#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <algorithm>
#include <span>
#include <vector>

// Values pass between the host and a parameter a piece at a time, so that no second copy is held.
namespace halfstep::detail {

inline constexpr Index piece_size = Index{1} << 18;

/// Some of the master's values, or the best that is left of them.
template <class To, class P>
std::vector<To> read_piece(const ParameterState& state, Index first, Index count) {
  using T = typename P::compute;
  using M = typename P::master;
  if (state.backlog()) {
    const Index width = state.width(), top = first / width, rows = ceil_div(first + count, width) - top;
    const Buffer<M> current(state.runtime(), rows * width);
    state.by_rows->kernels->catch_up(state.runtime(), state, {rows, nullptr, top, nullptr, current.data()});
    return convert_all<To>(current.read(first - top * width, count));
  }
  if (state.shard) return convert_all<To>(state.runtime().group()->template read<M>(*state.shard, 0, first, count));
  if (state.master) return convert_all<To>(Buffer<M>(state.master, state.size()).read(first, count));
  const std::vector<T> narrow = Buffer<T>(state.compute, state.size()).read(first, count);
  if (!state.has_source()) return convert_all<To>(narrow);
  std::vector<float> values(narrow.size());
  state.source(first, values);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto held = convert<double>(narrow[i]), read = convert<double>(convert<T>(values[i]));
    if (held != read && (math::is_finite(held) || math::is_finite(read)))
      fail("the file that the frozen parameter '", state.path, "' came from has been overwritten in place");
  }
  return convert_all<To>(values);
}

/// Calls take(first, values) for each piece in turn.
template <class To, class P, class Take>
void for_each_piece(const ParameterState& state, const Take& take) {
  state.runtime();
  for (Index first = 0; first < state.size(); first += piece_size)
    take(first, read_piece<To, P>(state, first, least(piece_size, state.size() - first)));
}

template <class To, class P>
std::vector<To> read_values(const ParameterState& state) {
  std::vector<To> values;
  values.reserve(state.size());
  for_each_piece<To, P>(state, [&](Index /*first*/, const std::vector<To>& piece) {
    values.insert(values.end(), piece.begin(), piece.end());
  });
  return values;
}

/// Whether a source owns what it refers to, and would give the same values again.
enum class Repeatable { no, yes };

/// Sets all values. `source(first, values)` fills in each piece.
/// A parameter that had none gets them only once the source has delivered everything.
template <class P, class D, class Source>
void write_values(ParameterState& state, Runtime& runtime, const Source& source, Repeatable again = Repeatable::no) {
  runtime.refuse_while_planning("change a parameter");
  using A = typename P::accumulator;
  using T = typename P::compute;
  const Index size = state.size();
  constexpr bool one_type = std::is_same_v<typename P::master, T>;
  auto compute = state.compute, master = state.master;
  if (compute) {
    require(&state.runtime() == &runtime, "the parameter '", state.path, "' belongs to another context");
    state.end_backlog();
  } else {
    compute = state.neighbours.allocate(runtime, size * Index{sizeof(T)});
  }
  const bool keeps_source = again == Repeatable::yes && !one_type && !state.shard && !state.user_gradient;
  if (runtime.options.inference || (keeps_source && state.frozen)) {
    master = nullptr;
  } else if (!state.has_master()) {
    master = one_type ? compute : Buffer<A>(runtime, size, Purpose::weights).allocation();
  }
  ++state.version;

  std::vector<A> values;
  for (Index first = 0; first < size && !runtime.shapes_only(); first += piece_size) {
    values.resize(least(piece_size, size - first));
    source(first, std::span<A>(values));
    if (master && !one_type) Buffer<A>(master, size).write(first, values);
    const auto wide = Buffer<A>::copy_of(runtime, values);
    launch<D>(runtime, kernel::Convert<A, T>{{wide.size()}, wide.data(), static_cast<T*>(compute->data()) + first});
  }
  state.compute = compute;
  state.master = master;
  state.source = nullptr;
  state.source_version = state.version;
  if constexpr (!one_type) {
    if (keeps_source && !runtime.options.inference) state.source = source;
  }
}

template <class P, class D, class A>
void assign_values(ParameterState& state, const std::vector<A>& values) {
  write_values<P, D>(state, state.runtime(), [&](Index first, std::span<A> piece) {
    std::copy_n(values.begin() + first, piece.size(), piece.begin());
  });
}

/// From a source that owns what it refers to, so that a frozen parameter needs no master.
template <class P, class D>
void write_doubles(ParameterState& state, Runtime& runtime,
                   const std::function<void(Index, std::span<double>)>& source) {
  const auto narrowed = [source]<class A>(Index first, std::span<A> piece) {
    std::vector<double> values(piece.size());
    source(first, values);
    for (std::size_t i = 0; i < piece.size(); ++i) piece[i] = static_cast<A>(values[i]);
  };
  write_values<P, D>(state, runtime, narrowed, state.frozen ? Repeatable::yes : Repeatable::no);
}

/// Applies change(first, values), which must own what it refers to. A parameter without a master still needs none.
template <class P, class D, class Change>
void change_values(ParameterState& state, const Change& change) {
  using A = typename P::accumulator;
  if constexpr (std::is_same_v<A, float>) {
    if (!state.master && state.has_source()) {
      for_each_piece<A, P>(state, [](Index /*first*/, const auto& /*piece*/) {});  // Checks the source.
      const auto changed = [source = state.source, change](Index first, std::span<A> piece) {
        source(first, piece), change(first, piece);
      };
      return write_values<P, D>(state, state.runtime(), changed, Repeatable::yes);
    }
  }
  std::vector<A> values = read_values<A, P>(state);
  change(0, std::span(values));
  assign_values<P, D>(state, values);
}

}  // namespace halfstep::detail
