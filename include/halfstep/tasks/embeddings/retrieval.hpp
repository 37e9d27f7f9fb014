#pragma once

#include <halfstep/numeric/config.hpp>
#include <halfstep/tasks/log_sums.hpp>

#include <cstring>
#include <span>
#include <vector>

namespace halfstep::detail::tasks::embedding_task {

inline float dot(const float* a, const float* b, Index width) {
  using Four = float __attribute__((vector_size(16)));
  const auto product = [&](Index i) {
    Four x;
    Four y;
    std::memcpy(&x, a + i, sizeof x);
    std::memcpy(&y, b + i, sizeof y);
    return x * y;
  };
  Four sums{};
  Index i = 0;
  for (; i + 16 <= width; i += 16) sums += (product(i) + product(i + 4)) + (product(i + 8) + product(i + 12));
  float sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  for (; i < width; ++i) sum += a[i] * b[i];
  return sum;
}

/// How an anchor fares in its search for its positive.
struct Retrieval {
  std::int32_t rank = 1;  ///< From 1. A tie counts against it.
  float similarity = 0;
  float loss = 0;
  Index best = 0;  ///< The nearest candidate.
};

/// All embeddings have the length 1. The anchor's `other_matches` are no rivals of its `own`.
inline Retrieval retrieve(std::span<const float> anchor, std::span<const float> candidates, Index own,
                          const std::vector<Index>& other_matches, double scale) {
  const Index width = std::ssize(anchor);
  std::vector<double> logits(candidates.size() / anchor.size());
  for (Index i = 0; i < std::ssize(logits); ++i) logits[i] = scale * dot(anchor.data(), &candidates[i * width], width);
  for (const Index match : other_matches) {
    if (match != own) logits[match] = -1e30;
  }
  const auto is_rival = [&](double logit) { return logit >= logits[own]; };
  return {.rank = static_cast<std::int32_t>(std::count_if(logits.begin(), logits.end(), is_rival)),
          .similarity = static_cast<float>(logits[own] / scale),
          .loss = static_cast<float>(log_sum_exp(logits) - logits[own]),
          .best = std::max_element(logits.begin(), logits.end()) - logits.begin()};
}

}  // namespace halfstep::detail::tasks::embedding_task
