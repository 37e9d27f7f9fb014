#pragma once

#include <halfstep/tensor/memory.hpp>

namespace halfstep::detail {

[[gnu::noinline]] HALFSTEP_CORE_INLINE void Memory::read(void* to, const void* from, Index bytes) {
  if (trace) {
    trace->read_values = true;
    return;
  }
  require(!dry_run_, "the tensors of a dry run have no values to read");
  if (bytes > 0) download(to, from, bytes);
  raise_fault();
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE Allocation::Allocation(Memory& memory, Index bytes, Purpose purpose)
    : memory_(memory.shared_from_this()),
      trace_(memory.trace ? memory.trace->number : 0),
      block_((memory.trace ? memory.trace->arena : memory.arena).allocate(bytes, purpose)) {}

[[gnu::noinline]] HALFSTEP_CORE_INLINE Allocation::~Allocation() {
  if (trace_ == 0) memory_->arena.release(block_);
  if (memory_->trace && exists()) memory_->trace->arena.release(block_);
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE void* Allocation::data() const {
  require(exists(),
          "this tensor has no values, because it was made while the Trainer planned its memory; make it before "
          "fit(), or do not keep it while context.planning()");
  return block_.data;
}

HALFSTEP_CORE_INLINE void Allocation::read(void* to, Index offset, Index bytes) const {
  memory_->read(to, static_cast<const char*>(data()) + offset, bytes);
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE void Allocation::write(Index offset, const void* from, Index bytes) const {
  if (memory_->trace != nullptr && bytes >= Index{1} << 20) memory_->trace->on_large_upload();
  if (bytes > 0 && memory_->follows_work()) memory_->upload(static_cast<char*>(data()) + offset, from, bytes);
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE void Allocation::zero(Index offset, Index bytes) const {
  if (memory_->follows_work()) memory_->zero(static_cast<char*>(data()) + offset, bytes);
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE std::shared_ptr<Allocation> allocate(Memory& memory, Index bytes,
                                                                            Purpose purpose) {
  return std::make_shared<Allocation>(memory, bytes, purpose);
}

}  // namespace halfstep::detail
