#pragma once

#include <halfstep/backend/group.hpp>
#include <halfstep/replicas/mpi_calls.hpp>

#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <limits>
#include <mutex>
#include <thread>

namespace halfstep::detail::mpi {

/// A thread that ends the job when a rank stalls. All ranks begin the same collectives, so the one at fault is the one
/// that has begun fewer and launches no kernels, or whose own watchdog no longer answers.
class Watchdog {
 public:
  explicit Watchdog(Group& group) : group_(group), thread_([this] { watch(); }) {}
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() {
    {
      const std::lock_guard lock(mutex_);
      ending_ = true;
    }
    ended_.notify_one();
    thread_.join();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  static constexpr Index question = -1, busy = std::numeric_limits<Index>::max();
  static constexpr Seconds tick{0.1}, time_to_answer{2};

  void watch() {
    Index begun = -1;
    auto moved = Clock::now();
    while (pause()) {
      if (const Index now = group_.begun; group_.active.exchange(false) || now != begun)
        begun = now, moved = Clock::now();
      idle_ = Clock::now() - moved >= Seconds(group_.options.timeout_seconds);
      if (!idle_) continue;
      answers_.assign(group_.size, question);
      for (int rank = 0; rank < group_.size; ++rank) send(rank, question);
      // In ticks, which do not pass while the whole job is suspended.
      for (int i = 0; i < time_to_answer / tick; ++i) {
        if (!pause()) return;
      }
      if (group_.begun == begun) judge(begun);
    }
  }

  void judge(Index begun) const {
    std::string faults;
    for (int rank = 0; rank < group_.size; ++rank) {
      if (answers_[rank] < begun)
        faults += message(faults.empty() ? "" : ", ", "rank ", rank,
                          answers_[rank] == question ? " does not answer" : " has stalled");
    }
    // Otherwise all are busy by themselves, or this one is behind and the others will say so.
    const bool all_level = std::count(answers_.begin(), answers_.end(), begun) == group_.size;
    if (faults.empty() && !(all_level && group_.waits > 0)) return;
    // The thread that would throw is stuck, and only the first rank has a log.
    std::fputs(
        message("error: rank ", group_.rank, " has waited for more than ", group_.options.timeout_seconds,
                " s: ", faults.empty() ? "no rank is behind, so a device or the network has stalled" : faults, "\n")
            .c_str(),
        stderr);
    group_.abort(3);
  }

  /// Sleeps for a tick, then reads the messages. Returns false when it is time to end.
  bool pause() {
    if (std::unique_lock lock(mutex_); ended_.wait_for(lock, tick, [&] { return ending_; })) return false;
    for (int misses = 0; misses < 16;) {  // One probe may not look at the network.
      int found = 0;
      MPI_Status status;
      if (MPI_Iprobe(MPI_ANY_SOURCE, 0, channel_, &found, &status); found == 0) {
        ++misses;
        continue;
      }
      Index word = 0;
      MPI_Recv(&word, 1, MPI_INT64_T, status.MPI_SOURCE, 0, channel_, MPI_STATUS_IGNORE);
      word == question ? send(status.MPI_SOURCE, idle_ ? group_.begun.load() : busy)
                       : static_cast<void>(answers_[status.MPI_SOURCE] = word);
    }
    return true;
  }

  /// Without waiting, since that rank may be the one that has stalled.
  void send(int rank, Index word) {
    Index& outgoing = outgoing_[2 * rank + (word == question ? 1 : 0)] = word;
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(&outgoing, 1, MPI_INT64_T, rank, 0, channel_, &request) == MPI_SUCCESS) MPI_Request_free(&request);
  }

  Group& group_;
  Communicator channel_;
  std::vector<Index> answers_ = std::vector<Index>(group_.size), outgoing_ = std::vector<Index>(2 * answers_.size());
  std::mutex mutex_;
  std::condition_variable ended_;
  bool ending_ = false, idle_ = false;
  std::thread thread_;
};

}  // namespace halfstep::detail::mpi
