#pragma once

#include "../support/flags.hpp"

namespace classify_images {

using namespace examples;

/// flags.cpp describes each.
struct Flags : SharedFlags {
  bool from_scratch = false, class_weights = false, balance_classes = false, exact_labels = false;
  bool no_flip = false, no_augment = false;
  double min_crop = 0.35;
  std::string image_path, image_column, label_column, id_column;
  std::optional<std::int64_t> image_size;
  std::optional<double> dropout, drop_connect;
};

/// Returns nothing after printing the help, and throws if the flags are wrong.
std::optional<Flags> parse_flags(int argc, char** argv);

}  // namespace classify_images
