#pragma once

#include <halfstep/tensor/memory.hpp>

#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// A shared array on a device.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<Allocation> allocation, Index size) : allocation_(std::move(allocation)), size_(size) {}
  [[gnu::noinline]] Buffer(Memory& memory, Index size, Purpose purpose = Purpose::activations)
      : Buffer(allocate(memory, size * Index{sizeof(T)}, purpose), size) {}

  // Out of line, since every op's backward step copies and drops several, and inlining that slows builds.
  [[gnu::noinline]] Buffer(const Buffer&) = default;
  [[gnu::noinline]] Buffer& operator=(const Buffer&) = default;
  Buffer(Buffer&&) noexcept = default;
  [[gnu::noinline]] Buffer& operator=(Buffer&&) noexcept = default;
  [[gnu::noinline]] ~Buffer() = default;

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

  explicit operator bool() const { return allocation_ != nullptr; }
  T* data() const { return allocation_ ? static_cast<T*>(allocation_->data()) : nullptr; }
  Index size() const { return size_; }
  Memory& memory() const { return allocation_->memory(); }
  const std::shared_ptr<Allocation>& allocation() const { return allocation_; }

  /// From `first` to the end.
  void zero(Index first = 0) const {
    if (first < size_ && !memory().shapes_only()) memory().zero(data() + first, (size_ - first) * Index{sizeof(T)});
  }

  [[gnu::noinline]] void write(Index first, std::span<const T> values) const {
    if (values.empty()) return;
    if (const Trace* trace = memory().trace; trace && values.size_bytes() >= 1 << 20) trace->on_large_upload();
    if (memory().shapes_only()) return;
    memory().upload(data() + first, values.data(), static_cast<Index>(values.size_bytes()));
  }

  std::vector<T> read() const { return read(0, size_); }
  std::vector<T> read(Index first, Index count) const {
    std::vector<T> values(count);
    memory().read(values.data(), data() + first, count * Index{sizeof(T)});
    return values;
  }

 private:
  std::shared_ptr<Allocation> allocation_;
  Index size_ = 0;
};

}  // namespace halfstep::detail
