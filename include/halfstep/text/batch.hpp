#pragma once

#include <halfstep/host/limits.hpp>
#include <halfstep/text/encoder.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

namespace halfstep::detail {

using RowEncoder = std::function<void(TextEncoder&, std::size_t)>;

/// Calls `encode(encoder, row)` for each row, on threads that have a copy of `prototype` each. If rows fail, the first
/// one's error is thrown, however many threads there are.
inline void encode_rows(const TextEncoder& prototype, std::size_t rows, int threads, const RowEncoder& encode) {
  constexpr std::size_t rows_per_turn = 8;
  std::atomic<std::size_t> next{0};
  std::mutex mutex;
  std::size_t failed_row = rows;
  std::exception_ptr failure;
  const auto work = [&] {
    TextEncoder encoder = prototype;
    std::size_t row = 0;
    try {
      while ((row = next.fetch_add(rows_per_turn)) < rows) {
        for (const std::size_t end = std::min(row + rows_per_turn, rows); row < end; ++row) {
          encoder.set_row(row);
          encode(encoder, row);
        }
      }
    } catch (...) {
      next = rows;
      const std::lock_guard lock(mutex);
      if (row > failed_row) return;
      failed_row = row;
      failure = std::current_exception();
    }
  };
  const std::size_t turns = (rows + rows_per_turn - 1) / rows_per_turn;
  const auto wanted = static_cast<std::size_t>(threads > 0 || turns < 2 ? threads : available_threads());
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(wanted, turns)) helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace halfstep::detail
