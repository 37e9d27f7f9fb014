#pragma once

#include <halfstep/tensor/tensor.hpp>

#include <string>

namespace halfstep {

/// What a head's outputs mean; `problem_type` in config.json. A file with one label and no such key is `multi_label`.
/// Train the three with `cross_entropy`, `binary_cross_entropy` and `mean_squared_error`.
enum class Problem {
  single_label,  ///< Logits of classes, of which exactly one holds.
  multi_label,   ///< A logit for each label, which holds or not whatever the others do.
  regression,    ///< A number for each label.
};

namespace detail {

/// In float whatever the policy, so that confident predictions still differ.
HostTensor<float> scores_from(HostTensor<float> logits, Problem problem, const std::string& precision);

}  // namespace detail
}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/models/scores.ipp>
#endif
