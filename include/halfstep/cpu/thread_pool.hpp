#pragma once

#include <halfstep/numeric/config.hpp>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace halfstep::detail::cpu {

/// Tasks that threads take one at a time. `worker` is below the thread count, and picks a thread's scratch memory.
struct Job {
  void (*run)(const void* closure, Index task, int worker);
  const void* closure;
  Index tasks;
  std::atomic<Index> next{0};

  void work(int worker) {
    for (Index task = next++; task < tasks; task = next++) run(closure, task, worker);
  }
};

/// The caller works too, and waits only for workers that joined in, so a descheduled one delays nobody.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) {
    try {
      for (int worker = 1; worker < threads; ++worker) workers_.emplace_back([this, worker] { serve(worker); });
    } catch (...) {
      stop();
      throw;
    }
  }
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { stop(); }

  void run(Job& job) {
    job_ = &job;
    announce();
    job.work(0);
    job_ = nullptr;
    while (busy_ != 0) std::this_thread::yield();
  }

 private:
  // Long enough to bridge the gap between two kernels, which costs less than waking a thread.
  static constexpr std::chrono::microseconds patience{200};

  void announce() {
    ++generation_;
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  void stop() {
    stopping_ = true;
    announce();
    for (auto& worker : workers_) worker.join();
  }

  void serve(int worker) {
    for (std::uint64_t seen = 0;;) {
      const auto deadline = std::chrono::steady_clock::now() + patience;
      while (generation_ == seen && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
      if (generation_ == seen) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, [&] { return generation_ != seen; });
        --sleepers_;
      }
      seen = generation_;
      if (stopping_) return;
      ++busy_;
      if (Job* job = job_) job->work(worker);
      --busy_;
    }
  }

  std::atomic<Job*> job_{nullptr};
  std::atomic<std::uint64_t> generation_{0};
  std::atomic<int> busy_{0}, sleepers_{0};
  std::atomic<bool> stopping_{false};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

}  // namespace halfstep::detail::cpu
