#pragma once

#include <chrono>

namespace halfstep::detail {

/// Measures the time spent on something, without that spent in a Pause.
class Stopwatch {
  using Clock = std::chrono::steady_clock;

 public:
  class Pause {
   public:
    explicit Pause(Stopwatch& watch) : watch_(watch) {}
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause() { watch_.start_ += Clock::now() - start_; }

   private:
    Stopwatch& watch_;
    Clock::time_point start_ = Clock::now();
  };

  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }
  void restart() { start_ = Clock::now(); }

 private:
  Clock::time_point start_ = Clock::now();
};

}  // namespace halfstep::detail
