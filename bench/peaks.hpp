#pragma once

// What this machine can do at best, measured beside each figure because clocks and neighbours change.
#include <benchmark/benchmark.h>
#include <halfstep/cpu/machine.hpp>
#include <halfstep/cpu/simd.hpp>

#include <algorithm>
#include <chrono>
#include <future>
#include <vector>

namespace bench {

using Floats = halfstep::detail::cpu::Floats;

/// Each thread makes a piece of work with `prepare()`, and all repeat theirs at the same time. A piece returns its
/// size.
template <class Prepare>
double total_rate(std::chrono::milliseconds duration, const Prepare& prepare) {
  using Clock = std::chrono::steady_clock;
  const int threads = halfstep::detail::cpu::available_threads();
  std::atomic<int> ready = 0;
  std::vector<std::future<double>> rates(threads);
  for (auto& rate : rates) {
    rate = std::async(std::launch::async, [&] {
      auto piece = prepare();
      for (++ready; ready < threads;) piece();
      double done = 0;
      const auto start = Clock::now();
      while (Clock::now() - start < duration) done += piece();
      return done / std::chrono::duration<double>(Clock::now() - start).count();
    });
  }
  double total = 0;
  for (auto& rate : rates) total += rate.get();
  return total;
}

/// FLOP/s of a bare loop of fp32 multiply-adds, with enough independent chains to hide their latency.
inline double peak_flops() {
  return total_rate(std::chrono::milliseconds(100), [] {
    return [] {
      constexpr int chains = 12, rounds = 20000;
      float start = 0.5F;
      benchmark::DoNotOptimize(start);
      const Floats factor(start);
      Floats sums[chains];
      for (int i = 0; i < chains; ++i) sums[i] = Floats(start + static_cast<float>(i));
      for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
        for (Floats& sum : sums) sum = multiply_add(sum, factor, factor);
      }
      Floats total(0);
      for (const Floats& sum : sums) total = total + sum;
      benchmark::DoNotOptimize(total);
      return 2.0 * chains * rounds * Floats::lanes;
    };
  });
}

/// Bytes/s, read plus written, of scaling arrays in place that are far larger than the caches.
inline double peak_bandwidth() {
  return total_rate(std::chrono::milliseconds(200), [] {
    const std::size_t bytes = std::max(32, 512 / halfstep::detail::cpu::available_threads()) * (std::size_t{1} << 20);
    return [values = std::vector<Floats>(bytes / sizeof(Floats), Floats(1)), bytes]() mutable {
      for (Floats& value : values) value = -value;
      benchmark::ClobberMemory();
      return 2.0 * static_cast<double>(bytes);
    };
  });
}

/// Times `work`, which returns how much it did, and reports its rate in `unit`s and as a share of `peak()`.
template <class Work>
void measure(benchmark::State& state, const std::string& unit, double (*peak)(), const Work& work) {
  const double before = peak();
  double done = 0;
  const auto start = std::chrono::steady_clock::now();
  for ([[maybe_unused]] const auto iteration : state) done += work();
  const double rate = done / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  state.counters[unit + "/s"] = rate;
  state.counters["of_peak"] = rate / std::max(before, peak());
}

template <class Function>
benchmark::internal::Benchmark* add(const std::string& name, const Function& function) {
  return benchmark::RegisterBenchmark(name.c_str(), function)->UseRealTime()->Unit(benchmark::kMillisecond);
}

/// Calls `add_cases` with each policy, and runs those that the command line selects.
template <class AddCases>
int run(int argc, char** argv, const AddCases& add_cases) {
  add_cases(halfstep::Precision<float>{});
  add_cases(halfstep::Precision<halfstep::half>{});
  add_cases(halfstep::Precision<halfstep::bfloat16>{});
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 2;
}

}  // namespace bench
