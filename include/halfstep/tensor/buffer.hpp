#pragma once

#include <halfstep/tensor/arena.hpp>

#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// A device's memory. Copies are ordered with the kernels, and only `download` waits.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  explicit Memory(bool separate_allocations)
      : arena([this](Index bytes) { return reserve(bytes); }, separate_allocations) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  virtual void upload(void* to, const void* from, Index bytes) = 0;
  virtual void download(void* to, const void* from, Index bytes) = 0;
  virtual void zero(void* to, Index bytes) = 0;
  /// Throws if a kernel that has finished reported a fault.
  virtual void raise_fault() = 0;

  Arena arena;

 private:
  virtual std::shared_ptr<void> reserve(Index bytes) = 0;
};

/// Bytes on a device, which keep their context alive.
class Allocation {
 public:
  Allocation(Memory& memory, Index bytes, Lifetime lifetime)
      : memory_(memory.shared_from_this()), block_(memory.arena.allocate(bytes, lifetime)) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  [[gnu::noinline]] ~Allocation() { memory_->arena.release(block_); }

  void* data() const { return block_.data; }
  Memory& memory() const { return *memory_; }

 private:
  std::shared_ptr<Memory> memory_;
  Arena::Block block_;
};

/// A shared array on a device.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  Buffer(std::shared_ptr<Allocation> allocation, Index size) : allocation_(std::move(allocation)), size_(size) {}
  [[gnu::noinline]] Buffer(Memory& memory, Index size, Lifetime lifetime = Lifetime::step)
      : Buffer(std::make_shared<Allocation>(memory, size * Index{sizeof(T)}, lifetime), size) {}

  static Buffer zeros(Memory& memory, Index size, Lifetime lifetime = Lifetime::step) {
    Buffer buffer(memory, size, lifetime);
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

  void zero() const {
    if (size_ > 0) memory().zero(data(), size_ * Index{sizeof(T)});
  }

  void write(Index first, std::span<const T> values) const {
    if (!values.empty()) memory().upload(data() + first, values.data(), static_cast<Index>(values.size_bytes()));
  }

  std::vector<T> read() const {
    std::vector<T> values(size_);
    if (size_ > 0) memory().download(values.data(), data(), size_ * Index{sizeof(T)});
    memory().raise_fault();
    return values;
  }

 private:
  std::shared_ptr<Allocation> allocation_;
  Index size_ = 0;
};

}  // namespace halfstep::detail
