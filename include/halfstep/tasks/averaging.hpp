#pragma once

#include <halfstep/numeric/config.hpp>
#include <halfstep/tasks/batch.hpp>

namespace halfstep::detail::tasks {

/// The mean of several models' or views' outputs for the same examples, each with `width` logits in a row. Logits that
/// stand for probabilities become those of the mean probability.
HALFSTEP_TASKS_INLINE Outputs average_outputs(std::vector<Outputs> members, Index width);

/// Divides each of so many rows by its Euclidean length.
HALFSTEP_TASKS_INLINE void normalize_rows(std::vector<float>& values, Index rows);

}  // namespace halfstep::detail::tasks

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/averaging.ipp>
#endif
