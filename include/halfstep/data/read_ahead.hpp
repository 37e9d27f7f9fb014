#pragma once

#include <halfstep/numeric/config.hpp>

#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// Makes items 0 to count - 1 on other threads, a few ahead of the caller, who gets each, or its exception, in turn.
class ReadAhead {
 public:
  using Item = std::shared_ptr<void>;  // Without its type, so that each data set does not compile this again.

  /// Without threads, `next` makes the item.
  [[gnu::cold]] ReadAhead(Index count, int threads, std::function<Item(Index)> make)
      : count_(count), make_(std::move(make)), slots_(threads + 1) {
    try {
      for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { serve(); });
    } catch (...) {
      stop();
      throw;
    }
  }
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() { stop(); }

  Item next() {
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

 private:
  struct Slot {
    Item item;
    std::exception_ptr error;
    bool ready = false;
  };

  void serve() {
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

  void stop() {
    {
      const std::lock_guard lock(mutex_);
      count_ = 0;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  Index count_, begun_ = 0, taken_ = 0;
  std::function<Item(Index)> make_;
  std::vector<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread> threads_;
};

}  // namespace halfstep::detail
