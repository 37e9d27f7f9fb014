#pragma once

// Clocks and neighbours change from second to second, so a figure's yardsticks are measured between its iterations.
#include <halfstep/backend/auto_precision.hpp>

#include <functional>
#include <string>

#include "peaks.hpp"

namespace bench {

struct Yardstick {
  const char* counter;
  std::function<double()> rate;
  bool is_ceiling = true;
};

/// Times `work`, which returns how much it did. Reports its mean rate in `unit`s, and for each yardstick the median
/// share: of a stretch of work's rate, over the yardstick's just before and just after: the higher for a ceiling, else
/// their mean.
template <class Work>
void measure(benchmark::State& state, const std::string& unit, const std::vector<Yardstick>& yardsticks,
             const Work& work) {
  constexpr double stretch = 0.04;
  std::vector<std::vector<double>> shares(yardsticks.size());
  std::vector<double> before;
  before.reserve(yardsticks.size());
  for (const Yardstick& yardstick : yardsticks) before.push_back(yardstick.rate());
  double done = 0, seconds = 0, all_done = 0, all_seconds = 0;
  Index left = state.max_iterations;
  for ([[maybe_unused]] const auto iteration : state) {
    const auto start = Clock::now();
    done += work();
    const double taken = seconds_since(start);
    state.SetIterationTime(taken);
    seconds += taken;
    if (--left > 0 && seconds < stretch) continue;
    for (std::size_t i = 0; i < yardsticks.size(); ++i) {
      const double after = yardsticks[i].rate(), earlier = std::exchange(before[i], after);
      shares[i].push_back(done / seconds /
                          (yardsticks[i].is_ceiling ? std::max(earlier, after) : (earlier + after) / 2));
    }
    all_done += std::exchange(done, 0), all_seconds += std::exchange(seconds, 0);
  }
  state.counters[unit + "/s"] = all_done / all_seconds;
  for (std::size_t i = 0; i < yardsticks.size(); ++i) {
    std::sort(shares[i].begin(), shares[i].end());
    state.counters[yardsticks[i].counter] = shares[i][(shares[i].size() - 1) / 2];
  }
}

template <class T, halfstep::Products Kind = halfstep::Products::native>
Yardstick of_peak_flops() {
  return {"of_peak", [] { return peak_flops<T, Kind>(); }};
}

template <class Function>
benchmark::internal::Benchmark* add(const std::string& name, const Function& function) {
  return benchmark::RegisterBenchmark(name.c_str(), function)->UseManualTime()->Unit(benchmark::kMillisecond);
}

/// Calls `add_cases` with each policy, and runs those that the command line selects.
template <class AddCases>
int run(int argc, char** argv, const AddCases& add_cases) {
  add_cases(halfstep::Precision<float>{});
  add_cases(halfstep::Precision<halfstep::half>{});
  add_cases(halfstep::Precision<halfstep::bfloat16>{});
  add_cases(halfstep::Precision<halfstep::bfloat16, float, halfstep::Products::int16>{});
  add_cases(halfstep::Precision<halfstep::bfloat16, float, halfstep::Products::int8>{});
  benchmark::AddCustomContext("auto", halfstep::precision_name<halfstep::AutoPrecision>());
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  return benchmark::RunSpecifiedBenchmarks() > 0 ? 0 : 2;
}

}  // namespace bench
