#pragma once

#include <halfstep/tensor/stored_floats.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <string>

namespace halfstep {
namespace detail {

/// An array that is read a piece at a time, from a device or from a file. Doubles hold each type exactly.
struct LazyTensor {
  std::vector<Index> shape{};
  Index element_bytes = 0;  ///< Of bfloat16, float or double.
  std::function<void(Index first, std::span<double> piece)> read{};
};

struct StateOf;

struct StateContents {
  std::map<std::string, std::vector<double>> numbers;
  std::map<std::string, std::string> texts;
  std::map<std::string, LazyTensor> tensors;
  /// A run cannot go on with other settings. Other circumstances are only reported.
  std::map<std::string, std::string> settings, circumstances;
};

}  // namespace detail

/// What a checkpoint saves or restores. Give a class of your own `void visit_state(State state)`, and pass each member
/// that changes during a run to `state(name, member)`.
class State {
 public:
  /// Takes a number that a double holds exactly, a vector or optional of those, or a string.
  template <class T>
  void operator()(const std::string& name, T& value) const {
    if constexpr (std::is_same_v<T, std::string>) {
      exchange(state_->texts, name, value);
    } else if constexpr (std::is_arithmetic_v<T>) {
      const std::vector<double> stored = exchange_numbers(name, {static_cast<double>(value)}, std::is_integral_v<T>);
      if (restoring_ && !stored.empty()) value = static_cast<T>(stored[0]);
    } else {
      using Number = typename T::value_type;
      std::vector<double> numbers;
      if constexpr (requires { value.has_value(); }) {
        if (value.has_value()) numbers.push_back(static_cast<double>(*value));
        numbers = exchange_numbers(name, std::move(numbers), std::is_integral_v<Number>);
        if (restoring_) value = numbers.empty() ? T{} : T{static_cast<Number>(numbers[0])};
      } else {
        for (const Number number : value) numbers.push_back(static_cast<double>(number));
        numbers = exchange_numbers(name, std::move(numbers), std::is_integral_v<Number>);
        if (restoring_) value = detail::convert_all<Number>(numbers);
      }
    }
  }

  /// Something printable that must be the same when the run resumes.
  void setting(const std::string& name, const auto& value) const {
    if (!restoring_) state_->settings[prefix_ + name] = detail::message(value);
  }

  /// The same state, with `name.` ahead of all names.
  State part(const std::string& name) const { return {*state_, restoring_, prefix_ + name + "."}; }
  bool restoring() const { return restoring_; }

 private:
  friend detail::Access;
  friend detail::StateOf;
  State(detail::StateContents& contents, bool restoring, std::string prefix = "")
      : state_(&contents), restoring_(restoring), prefix_(std::move(prefix)) {}

  std::vector<double> exchange_numbers(const std::string& name, std::vector<double> numbers, bool integers) const;

  /// What a checkpoint lacks stays as it is, so that older ones open after a class gains a member.
  template <class T>
  void exchange(std::map<std::string, T>& stored, const std::string& name, T& value) const {
    if (!restoring_) {
      detail::require(stored.emplace(prefix_ + name, value).second, "visit_state gives the name '", prefix_, name,
                      "' twice");
    } else if (const auto found = stored.find(prefix_ + name); found != stored.end()) {
      value = found->second;
    }
  }

  detail::StateContents* state_;
  bool restoring_;
  std::string prefix_;
};

namespace detail {

/// What only the library's own classes store.
struct StateOf {
  const State& state;

  void circumstance(const std::string& name, const auto& value) const {
    if (!state.restoring_) state.state_->circumstances[state.prefix_ + name] = message(value);
  }

  /// Saves a tensor unless it has no reader, or returns the stored one, if any.
  LazyTensor tensor(const std::string& name, LazyTensor own = {}) const;
};

LazyTensor lazy_copy(const std::shared_ptr<Allocation>& array, const Shape& shape, Index element_bytes);

/// Calls take(first, values) for each piece in turn.
template <class T, class Take>
void for_each_piece_of(const LazyTensor& tensor, const Take& take) {
  Index size = 1;
  for (const Index extent : tensor.shape) size *= extent;
  std::vector<double> piece;
  std::vector<T> values;
  for (Index first = 0; first < size; first += std::ssize(piece)) {
    piece.resize(least(Index{1} << 15, size - first));
    values.resize(piece.size());
    tensor.read(first, piece);
    for (std::size_t i = 0; i < piece.size(); ++i) values[i] = convert<T>(piece[i]);
    take(first, std::span<const T>(values));
  }
}

void require_shape(const LazyTensor& tensor, const Shape& shape, const std::string& name);

}  // namespace detail

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/tensor/state.ipp>
#endif
