#pragma once

#include "../support/flags.hpp"

namespace classify_text {

using namespace examples;

/// The values of --task, in the order of hs::Problem.
inline const std::vector<std::string> task_names{"classes", "multi-label", "regression"};

/// flags.cpp describes each.
struct Flags : SharedFlags {
  bool from_scratch = false, class_weights = false, exact_labels = false;
  char delimiter = '\0';
  std::optional<bool> quotes;
  std::string text_column, pair_column, group_column, id_column, task;
  std::vector<std::string> label_columns;
  std::string folder;  ///< The model's, if it has been fetched already.
};

/// Returns nothing after printing the help, and throws if the flags are wrong.
std::optional<Flags> parse_flags(int argc, char** argv);

}  // namespace classify_text
