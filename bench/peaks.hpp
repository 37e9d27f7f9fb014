#pragma once

// What this machine can do at best: bare loops on all threads, with no more arithmetic than keeps them from vanishing.
#include <benchmark/benchmark.h>
#include <halfstep/cpu/integer_simd.hpp>
#include <halfstep/cpu/pack.hpp>
#include <halfstep/host/limits.hpp>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <future>
#include <vector>

namespace bench {

namespace cpu = halfstep::detail::cpu;
using Clock = std::chrono::steady_clock;
using cpu::Floats;
using halfstep::Index;
using halfstep::detail::available_threads;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// All threads repeat `piece(thread)`, which returns its size, at the same time. Returns the sum of their rates.
template <class Piece>
double total_rate(int threads, double seconds, const Piece& piece) {
  std::atomic<int> ready = 0;
  std::vector<std::future<double>> rates;
  rates.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    rates.push_back(std::async(std::launch::async, [&, thread] {
      for (++ready; ready < threads;) piece(thread);
      double done = 0;
      const auto start = Clock::now();
      while (seconds_since(start) < seconds) done += piece(thread);
      return done / seconds_since(start);
    }));
  }
  double total = 0;
  for (auto& rate : rates) total += rate.get();
  return total;
}

/// Multiply-adds in enough independent chains to hide their latency.
template <class Cell>
[[gnu::noinline]] double multiply_adds(int /*thread*/) {
  constexpr int chains = 12, rounds = 20000;
  const volatile std::uint32_t half = 0x3F003F00U;  // About a half, as a float and as two bfloat16.
  const cpu::Vec<Cell> factor(halfstep::detail::bit_cast<Cell>(std::uint32_t{half}));
  Floats sums[chains];
#pragma GCC unroll 12
  for (int i = 0; i < chains; ++i) sums[i] = Floats(static_cast<float>(i));
  for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (Floats& sum : sums) {
      // Without a fused instruction, the compiler would hoist a product of the factors alone.
      if constexpr (std::is_same_v<Cell, float>) {
        sum = multiply_add(sum, factor, factor);
      } else {
        sum = multiply_add(factor, factor, sum);
      }
    }
  }
  Floats total(0);
#pragma GCC unroll 12
  for (const Floats& sum : sums) total = total + sum;
  benchmark::DoNotOptimize(total);
  return 2.0 * chains * rounds * Floats::lanes * cpu::steps_in<Cell>;
}

/// The same with `Steps` integers to a word.
template <int Steps>
[[gnu::noinline]] double integer_dots(int /*thread*/) {
  constexpr int chains = 12;
  constexpr int rounds = 20000;
  const volatile std::uint32_t ones = 0x01010101U;
  const cpu::Cells factor = cpu::Cells{} + std::uint32_t{ones};
  cpu::Cells sums[chains];
#pragma GCC unroll 12
  for (std::uint32_t i = 0; i < chains; ++i) sums[i] = cpu::Cells{} + i;
  for (int round = 0; round < rounds; ++round) {
    // A sum is its own operand, so that the compiler can hoist no product.
#pragma GCC unroll 12
    for (cpu::Cells& sum : sums)
      sum = Steps == 2 ? cpu::add_int16_dots(factor, sum, sum) : cpu::add_int8_dots(factor, sum, sum);
  }
  cpu::Cells total{};
#pragma GCC unroll 12
  for (const cpu::Cells& sum : sums) total += sum;
  benchmark::DoNotOptimize(total);
  return 2.0 * chains * rounds * Floats::lanes * Steps;
}

/// FLOP/s with the instruction that such products use. For bf16, that is its dot product where there is one.
template <class T, halfstep::Products Kind = halfstep::Products::native>
double peak_flops(int threads = available_threads()) {
  if constexpr (halfstep::detail::are_integers(Kind)) {
    constexpr int steps = Kind == halfstep::Products::int16 ? 2 : 4;
    return total_rate(threads, 0.02, integer_dots<steps>);
  } else {
    return total_rate(threads, 0.02, multiply_adds<cpu::CellOf<T>>);
  }
}

/// The products of a policy's forward pass.
template <class P>
inline constexpr halfstep::Products forward_products =
    P::products == halfstep::Products::int8 ? halfstep::Products::int16 : P::products;

/// FLOP/s of a whole step, in which the backward pass has two products for each of the forward pass.
template <class P>
double peak_flops_of_step(bool training, int threads = available_threads()) {
  using T = typename P::compute;
  const double forward = peak_flops<T, forward_products<P>>(threads);
  if (!training || forward_products<P> == P::products) return forward;
  return 3 / (1 / forward + 2 / peak_flops<T, P::products>(threads));
}

/// A kernel's traffic, as numbers of equally large arrays.
struct Streams {
  int read, written, updated;

  int crossings() const { return read + written + 2 * updated; }
};

/// Bytes/s, read plus written, through arrays that are far larger than the caches.
inline double bandwidth(Streams streams) {
  const int threads = available_threads(), arrays = streams.read + streams.written + streams.updated;
  constexpr Index piece = 65536 / sizeof(Floats),
                  stagger = 9;  // Staggered, arrays keep out of each other's cache sets.
  const Index share = (Index{std::max(32, 512 / threads)} << 20) / Index{sizeof(Floats)};
  const Index length = share / arrays / piece * piece;
  static std::vector<Floats> memory(threads * share + 64 * stagger, Floats(1));
  std::vector<Index> places(threads);
  return total_rate(threads, 0.04, [&](int thread) {
    Floats* const first = memory.data() + thread * share + places[thread];
    places[thread] = (places[thread] + piece) % length;
    const auto [read, written, updated] = streams;
    Floats total(0);
    for (Index i = 0; i < piece; i += 4) {
      Floats* at = first + i;
      const auto each = [&](int count, const auto& touch) {
        for (int array = 0; array < count; ++array, at += length + stagger) {
          cpu::Lanes<float, cpu::Twice<cpu::Twice<Floats>>>::prefetch(reinterpret_cast<const float*>(at), 512);
          touch(at);
        }
      };
      each(read, [&](const Floats* x) { total = total + ((x[0] - x[1]) + (x[2] - x[3])); });
      each(written, [](Floats* x) { x[0] = x[1] = x[2] = x[3] = Floats(1); });
      each(updated, [](Floats* x) { x[0] = -x[0], x[1] = -x[1], x[2] = -x[2], x[3] = -x[3]; });
    }
    benchmark::DoNotOptimize(total);
    benchmark::ClobberMemory();
    return static_cast<double>(piece * sizeof(Floats) * streams.crossings());
  });
}

/// Updating one array in place is the fastest traffic there is: any other write first reads its cache line.
inline double peak_bandwidth() { return bandwidth({0, 0, 1}); }

}  // namespace bench
