#pragma once

#include <halfstep/hub/network_error.hpp>
#include <halfstep/numeric/config.hpp>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep {

/// For `fetch_model`, `fetch_text_model` and `fetch_image_model`.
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
///
/// Only `NAME` and `OWNER/NAME` are taken for names on the hub; anything else is reported as a missing folder. If the
/// first request fails, a completely cached model is used, and the log says why. Otherwise:
/// - Offline mode, or no connection, is a `NetworkError` at once, where `huggingface_hub` would try five more times.
/// - HTTP 408, 429, 500, 502, 503 and 504 get five more attempts, after 1, 2, 4, 8 and 8 s, or after what `RateLimit`
///   or `Retry-After` asks for, up to ten minutes. Then they are a `ServerError`.
/// - A connection that breaks or stalls gets the same attempts, counted anew whenever the download gets further, and is
///   then a `NetworkError`. A download goes on from its last byte, in a later run too unless the mirror's etags are not
///   hashes.
/// - A file with a wrong hash is downloaded three times in all, and is then a `ServerError`.
/// - HTTP 401, 403 and 404 are an `Error` at once. A revision that the hub lacks always is.
///
/// A file is remembered as absent only if the hub itself says so, and not for any 404. In the environment variables
/// that name paths, `~`, `$NAME` and `${NAME}` are expanded.
std::filesystem::path fetch_model(const std::string& name_or_folder, const HubOptions& options = {});

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/hub/hub.ipp>
#endif
