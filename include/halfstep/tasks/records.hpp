#pragma once

#include <halfstep/io/record_shard.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/io/tfrecord.hpp>

#include <charconv>

// TFRecord files, read as tables are.
namespace halfstep::detail::tasks {

/// Whether an unpacked file is to be read as records. By its name too, so that a damaged one is reported as that.
inline bool holds_records(const DataFile& file) {
  return starts_as_tfrecord(file.read(0, 12)) ||
         std::filesystem::path(file.name()).filename().string().find(".tfrec") != std::string::npos;
}

inline std::vector<std::string> feature_names(const TfExample& example) {
  std::vector<std::string> names;
  names.reserve(example.features.size());
  for (const auto& feature : example.features) names.push_back(feature.first);
  return names;
}

template <class T>
std::string as_text(const std::vector<T>& list, const std::string& name) {
  require(list.size() == 1, "the feature \"", name, "\" has ", list.size(), " values, not 1");
  if constexpr (std::is_same_v<T, std::string>) {
    require(find_invalid_utf8(list[0]) == std::string::npos, '"', name, "\" is not UTF-8");
    return list[0];
  } else {
    char digits[32];
    return {digits, std::to_chars(digits, digits + sizeof digits, list[0]).ptr};
  }
}

/// A feature's one value.
inline std::string feature_text(const TfExample& example, const std::string& name) {
  const auto feature = example.features.find(name);
  require(feature != example.features.end(), "there is no \"", name, '"');
  return std::visit([&](const auto& list) { return as_text(list, name); }, feature->second);
}

inline bool has_feature_text(const TfExample& example, const std::string& name) try {
  feature_text(example, name);
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace halfstep::detail::tasks
