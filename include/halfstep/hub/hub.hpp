#pragma once

#include <halfstep/hub/network_error.hpp>
#include <halfstep/numeric/config.hpp>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep {

struct HubOptions {
  std::string revision = "main";                   ///< A branch, a tag or a full commit hash.
  std::function<void(std::string_view)> log = {};  ///< Hears of downloads, waits, and a cached copy used unchecked.
};

namespace detail {

/// Where the parts of a model lie. They differ only for a folder with a PEFT adapter.
struct ModelPlaces {
  std::filesystem::path config;     ///< A file.
  std::filesystem::path weights;    ///< A folder: the base model's, for an adapter that stands alone.
  std::filesystem::path tokenizer;  ///< A folder.
  std::filesystem::path adapter{};  ///< A folder, or empty.
};

/// Fetches an adapter's base model only if it is neither a folder nor in the cache.
ModelPlaces locate_model(const std::filesystem::path& folder);

/// What the caller of a fetch does along the way. Any may be empty.
struct FetchHooks {
  /// These refuse a model before its weights are downloaded: from its config.json, and then from all its small files.
  std::function<void(const std::filesystem::path& config)> check_config{};
  std::function<void(const std::filesystem::path& folder)> check_inputs{};
  /// Takes the place of sleeping between attempts.
  std::function<void(unsigned seconds)> sleep{};
  /// Small files that the caller needs too, if the model has them. They may lie in subfolders.
  std::vector<std::string> further_files{};
};

std::filesystem::path fetch_with(const FetchHooks& hooks, const std::string& name_or_folder, const HubOptions& options);

}  // namespace detail

/// The folder that holds a model's configuration, weights, and tokenizer or preprocessing. An existing folder is
/// returned as it is; any other name is fetched from the Hugging Face hub into the cache that Python's clients use.
/// So is the base model of a PEFT adapter.
/// Throws `NetworkError` if that needs a network and there is none.
std::filesystem::path fetch_model(const std::string& name_or_folder, const HubOptions& options = {});

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/hub/hub.ipp>
#endif
