#pragma once

#include <halfstep/tensor/arena.hpp>
#include <halfstep/tensor/error.hpp>

#include <map>
#include <memory>

namespace halfstep::detail {

/// What a step would do, found by running it with memory that does not exist and without its kernels.
struct Trace {
  Arena arena;
  Index number;
  /// For each object that the step has changed, what puts it back.
  std::map<const void*, std::function<void()>> undo{};
  /// For each object that grows with the batch, what makes it take its full size in the first real step.
  std::map<const void*, std::function<void()>> provisions{};
  /// Called when the host holds much for the device, such as a batch of images.
  std::function<void()> on_large_upload{};
  bool read_values = false;  ///< The host asked for values, and got zeros.
  bool may_recompute = false;
  double multiply_adds = 0, right_operands = 0;  ///< Of the matrix products.
};

/// A device's memory. Copies are ordered with the kernels, and only `read` waits.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  Memory(bool separate_allocations, bool dry_run, Index page)
      : arena([this](Index bytes) { return dry_run_ ? Arena::nowhere(bytes) : reserve(bytes); }, separate_allocations,
              page),
        dry_run_(dry_run) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  virtual void upload(void* to, const void* from, Index bytes) = 0;
  virtual void copy(void* to, const void* from, Index bytes) = 0;
  virtual void zero(void* to, Index bytes) = 0;
  /// Throws if a kernel that has finished reported a fault.
  virtual void raise_fault() = 0;

  void read(void* to, const void* from, Index bytes);

  /// Tensors have sizes but no values, so nothing is to be copied or computed.
  bool shapes_only() const { return dry_run_ || trace != nullptr; }
  /// A device that compiles programs follows a trace too, so that it can ask the compiler what they need.
  bool follows_work() const { return !dry_run_ && (trace == nullptr || compiles); }

  Arena arena;
  Trace* trace = nullptr;
  Index traces = 0;
  bool compiles = false;

 private:
  virtual std::shared_ptr<void> reserve(Index bytes) = 0;
  virtual void download(void* to, const void* from, Index bytes) = 0;

  bool dry_run_;
};

/// Bytes on a device, which keep their context alive.
class Allocation {
 public:
  Allocation(Memory& memory, Index bytes, Purpose purpose);
  /// The part of another that starts at `offset`.
  Allocation(std::shared_ptr<Allocation> whole, Index offset)
      : memory_(whole->memory_),
        trace_(whole->trace_),
        block_{static_cast<char*>(whole->data()) + offset},
        whole_(std::move(whole)) {}
  /// The user's memory, which counts for nothing in the arena.
  Allocation(Memory& memory, void* data, std::shared_ptr<void> owner)
      : memory_(memory.shared_from_this()), trace_(0), block_{.data = data, .own = std::move(owner)} {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;

  ~Allocation();

  void* data() const;
  void read(void* to, Index offset, Index bytes) const;
  void write(Index offset, const void* from, Index bytes) const;
  void zero(Index offset, Index bytes) const;
  Memory& memory() const { return *memory_; }
  Purpose purpose() const { return (whole_ ? whole_->block_ : block_).purpose; }

  bool is_borrowed() const { return block_.data != nullptr && block_.bytes == 0 && !whole_; }

  /// Whether this part starts so many bytes after another of the same whole.
  bool follows(const Allocation& other, Index bytes) const {
    return whole_ && whole_ == other.whole_ && block_.data == static_cast<char*>(other.block_.data) + bytes;
  }

  /// False once the trace that made it has ended.
  bool exists() const { return trace_ == 0 || (memory_->trace && memory_->trace->number == trace_); }

 private:
  std::shared_ptr<Memory> memory_;
  Index trace_;
  Arena::Block block_;
  std::shared_ptr<Allocation> whole_;
};

std::shared_ptr<Allocation> allocate(Memory& memory, Index bytes, Purpose purpose);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/tensor/memory.ipp>
#endif
