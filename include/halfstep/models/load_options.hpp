#pragma once

#include <halfstep/numeric/config.hpp>

#include <vector>

namespace halfstep {

/// For `load_pretrained`.
struct LoadOptions {
  /// Keeps the folder's classifier, whatever its labels and problem: output i starts as the stored output
  /// `head_rows[i]`, or as zero for -1. So {-1, 0} makes two classes of a single logit, with the same probability.
  std::vector<Index> head_rows{};
};

}  // namespace halfstep
