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
  ReadAhead(Index count, int threads, std::function<Item(Index)> make);
  ReadAhead(const ReadAhead&) = delete;
  ReadAhead& operator=(const ReadAhead&) = delete;
  ~ReadAhead() { stop(); }

  Item next();

 private:
  struct Slot {
    Item item;
    std::exception_ptr error;
    bool ready = false;
  };

  void serve();

  void stop();

  Index count_, begun_ = 0, taken_ = 0;
  std::function<Item(Index)> make_;
  std::vector<Slot> slots_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread> threads_;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/data/read_ahead.ipp>
#endif
