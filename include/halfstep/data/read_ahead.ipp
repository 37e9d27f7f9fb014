#pragma once

#include <halfstep/data/read_ahead.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE ReadAhead::ReadAhead(Index count, int threads, std::function<Item(Index)> make)
    : count_(count), make_(std::move(make)), slots_(threads + 1) {
  try {
    for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { serve(); });
  } catch (...) {
    stop();
    throw;
  }
}

HALFSTEP_CORE_INLINE ReadAhead::Item ReadAhead::next() {
  if (threads_.empty()) return make_(taken_++);
  std::unique_lock lock(mutex_);
  Slot& waiting = slots_[taken_ % slots_.size()];
  changed_.wait(lock, [&] { return waiting.ready; });
  const Slot slot = std::exchange(waiting, {});
  ++taken_;
  changed_.notify_all();
  if (slot.error) std::rethrow_exception(slot.error);
  return slot.item;
}

HALFSTEP_CORE_INLINE void ReadAhead::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return begun_ >= count_ || begun_ < taken_ + std::ssize(slots_); });
    if (begun_ >= count_) return;
    const Index number = begun_++;
    lock.unlock();
    Slot slot{nullptr, nullptr, true};
    try {
      slot.item = make_(number);
    } catch (...) {
      slot.error = std::current_exception();
    }
    lock.lock();
    slots_[number % slots_.size()] = std::move(slot);
    changed_.notify_all();
  }
}

HALFSTEP_CORE_INLINE void ReadAhead::stop() {
  {
    const std::lock_guard lock(mutex_);
    count_ = 0;
  }
  changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace halfstep::detail
