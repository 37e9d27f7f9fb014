#pragma once

#include <halfstep/numeric/precision.hpp>
#include <halfstep/tensor/buffer.hpp>
#include <halfstep/tensor/shape.hpp>

#include <utility>
#include <vector>

namespace halfstep {

/// Row-major values on the host: the way into and out of a device.
template <class T = float>
struct HostTensor {
  Shape shape{};
  std::vector<T> values{};
};

namespace detail {

struct Access;

template <class To, class Range>
std::vector<To> convert_all(Range&& values) {
  if constexpr (std::is_same_v<Range, std::vector<To>>) {
    return std::forward<Range>(values);
  } else {
    std::vector<To> converted;
    converted.reserve(std::size(values));
    for (const auto& value : values) converted.push_back(convert<To>(value));
    return converted;
  }
}

}  // namespace detail

/// Contiguous, unchanging values of type T on device D. Copies share storage.
template <class T, class D>
class Tensor {
 public:
  Tensor() = default;
  Tensor(detail::Buffer<T> buffer, const Shape& shape) : buffer_(std::move(buffer)), shape_(shape) {}

  const Shape& shape() const { return shape_; }
  Index size() const { return buffer_.size(); }
  /// A device pointer.
  const T* data() const { return buffer_.data(); }

  /// Waits for the device and converts.
  template <class To = T>
  std::vector<To> to_vector() const {
    return detail::convert_all<To>(buffer().read());
  }

 private:
  friend detail::Access;

  const detail::Buffer<T>& buffer() const {
    detail::require(static_cast<bool>(buffer_), "a tensor was used before it was given a value");
    return buffer_;
  }

  detail::Buffer<T> buffer_;
  Shape shape_;
};

namespace detail {

/// The library's way to the private parts of its public classes.
struct Access {
  template <class T>
  static const auto& buffer(const T& object) {
    return object.buffer();
  }
  template <class T>
  static auto& state(T& object) {
    return object.state_;
  }
  template <class T, class... Arguments>
  static T make(Arguments&&... arguments) {
    return T(std::forward<Arguments>(arguments)...);
  }
};

}  // namespace detail
}  // namespace halfstep
