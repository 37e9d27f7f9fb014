#pragma once

#include <halfstep/tensor/state.hpp>

namespace halfstep {

HALFSTEP_CORE_INLINE std::vector<double> State::exchange_numbers(const std::string& name, std::vector<double> numbers,
                                                                 bool integers) const {
  for (const double number : numbers) {
    detail::require(restoring_ || !integers || std::abs(number) < 0x1p53, "visit_state: '", prefix_, name,
                    "' is 2^53 or more; store it as a string");
  }
  exchange(state_->numbers, name, numbers);
  return numbers;
}

}  // namespace halfstep

namespace halfstep::detail {

HALFSTEP_CORE_INLINE LazyTensor StateOf::tensor(const std::string& name, LazyTensor own) const {
  if (state.restoring_) own = {};
  if (state.restoring_ || own.read) state.exchange(state.state_->tensors, name, own);
  return state.restoring_ ? own : LazyTensor{};
}

HALFSTEP_CORE_INLINE LazyTensor lazy_copy(const std::shared_ptr<Allocation>& array, const Shape& shape,
                                          Index element_bytes) {
  if (!array) return {};
  const auto read = [=](Index first, std::span<double> piece) {
    std::vector<std::byte> stored(std::ssize(piece) * element_bytes);
    array->read(stored.data(), first * element_bytes, std::ssize(stored));
    from_stored(stored.data(), element_bytes, piece);
  };
  return {.shape = {shape.begin(), shape.end()}, .element_bytes = element_bytes, .read = read};
}

HALFSTEP_CORE_INLINE void require_shape(const LazyTensor& tensor, const Shape& shape, const std::string& name) {
  require(tensor.read && std::equal(shape.begin(), shape.end(), tensor.shape.begin(), tensor.shape.end()),
          "the checkpoint has no tensor of the shape ", shape, " for '", name, "'");
}

}  // namespace halfstep::detail
