#pragma once

namespace halfstep::detail::tasks {

/// The defaults that shape a run. A checkpoint records them, and a run that resumes from it keeps them.
enum class RecipeVersion {
  /// Examples are held out at random, every label is a class, rare classes get no help, and images are mirrored.
  /// Text that is not UTF-8 may be Windows-1252, and an answer must be exactly at its offset.
  first = 1,
  second = 2,
  current = second,
};

}  // namespace halfstep::detail::tasks
