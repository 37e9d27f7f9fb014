#pragma once

#include <halfstep/tensor/memory.hpp>

#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// The part of a Buffer that is the same for all types. Copying and dropping it are out of line, since every op does
/// much of both, and inlining that slows builds.
class AnyBuffer {
 public:
  AnyBuffer() = default;
  [[gnu::noinline]] AnyBuffer(const std::shared_ptr<Allocation>& allocation, Index size)
      : allocation_(allocation), size_(size) {}
  [[gnu::noinline]] AnyBuffer(Memory& memory, Index size, Index element_bytes, Purpose purpose)
      : allocation_(allocate(memory, size * element_bytes, purpose)), size_(size) {}
  [[gnu::noinline]] AnyBuffer(const AnyBuffer&) = default;
  [[gnu::noinline]] AnyBuffer& operator=(const AnyBuffer&) = default;
  AnyBuffer(AnyBuffer&&) noexcept = default;
  [[gnu::noinline]] AnyBuffer& operator=(AnyBuffer&&) noexcept = default;
  [[gnu::noinline]] ~AnyBuffer() = default;

  explicit operator bool() const { return allocation_ != nullptr; }
  Index size() const { return size_; }
  Memory& memory() const { return allocation_->memory(); }
  const std::shared_ptr<Allocation>& allocation() const { return allocation_; }

 protected:
  std::shared_ptr<Allocation> allocation_;
  Index size_ = 0;
};

/// A shared array on a device.
template <class T>
class Buffer : public AnyBuffer {
 public:
  Buffer() = default;
  Buffer(const std::shared_ptr<Allocation>& allocation, Index size) : AnyBuffer(allocation, size) {}
  Buffer(Memory& memory, Index size, Purpose purpose = Purpose::activations)
      : AnyBuffer(memory, size, sizeof(T), purpose) {}

  static Buffer zeros(Memory& memory, Index size, Purpose purpose = Purpose::activations) {
    Buffer buffer(memory, size, purpose);
    buffer.zero();
    return buffer;
  }

  static Buffer copy_of(Memory& memory, std::span<const T> values) {
    Buffer buffer(memory, std::ssize(values));
    buffer.write(0, values);
    return buffer;
  }

  T* data() const { return allocation_ ? static_cast<T*>(allocation_->data()) : nullptr; }

  /// From `first` to the end.
  void zero(Index first = 0) const {
    if (first < size_) allocation_->zero(first * Index{sizeof(T)}, (size_ - first) * Index{sizeof(T)});
  }

  void write(Index first, std::span<const T> values) const {
    if (!values.empty())
      allocation_->write(first * Index{sizeof(T)}, values.data(), static_cast<Index>(values.size_bytes()));
  }

  std::vector<T> read() const { return read(0, size_); }
  std::vector<T> read(Index first, Index count) const {
    std::vector<T> values(count);
    allocation_->read(values.data(), first * Index{sizeof(T)}, count * Index{sizeof(T)});
    return values;
  }
};

}  // namespace halfstep::detail
