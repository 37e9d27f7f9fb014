#pragma once

#include <halfstep/tensor/state.hpp>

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
