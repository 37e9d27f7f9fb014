#pragma once

#include <halfstep/models/scores.hpp>
#include <halfstep/numeric/scalar_math.hpp>

#include <algorithm>
#include <numeric>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE HostTensor<float> scores_from(HostTensor<float> logits, Problem problem,
                                                   const std::string& precision) {
  const Index outputs = logits.shape[-1];
  for (auto row = logits.values.begin(); row != logits.values.end(); row += outputs) {
    double total = 0;
    if (problem == Problem::single_label) {
      const float largest = *std::max_element(row, row + outputs);
      for (Index i = 0; i < outputs; ++i) total += row[i] = std::exp(row[i] - largest);
    } else {
      total = std::accumulate(row, row + outputs, 0.0);
    }
    require(math::is_finite(total), "the logits of example ", (row - logits.values.begin()) / outputs,
            " are not finite in ", precision, ": a weight is NaN, or an activation overflowed");
    for (Index i = 0; i < outputs && problem != Problem::regression; ++i) {
      row[i] =
          static_cast<float>(problem == Problem::single_label ? row[i] / total : 1 / (1 + std::exp(-double{row[i]})));
    }
  }
  return logits;
}

}  // namespace halfstep::detail
