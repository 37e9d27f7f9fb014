#pragma once

#include <halfstep/hub/cache.hpp>
#include <halfstep/hub/client.hpp>
#include <halfstep/hub/http.hpp>
#include <halfstep/hub/settings.hpp>
#include <halfstep/io/file.hpp>
#include <halfstep/io/shard_index.hpp>
#include <halfstep/tensor/error.hpp>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

namespace halfstep {

struct HubOptions {
  std::string revision = "main";                   ///< A branch, a tag or a full commit hash.
  std::function<void(std::string_view)> log = {};  ///< Hears of downloads, and of a cached copy used unchecked.
};

namespace detail {

/// "NAME" or "OWNER/NAME", by the hub's rules. Anything else can only be a path.
inline bool is_model_name(std::string_view name) {
  if (name.find("--") != std::string_view::npos || name.find("..") != std::string_view::npos) return false;
  const auto slash = name.find('/');
  return is_hub_word(name.substr(0, slash)) && (slash == std::string_view::npos || is_hub_word(name.substr(slash + 1)));
}

/// A revision may hold slashes, as in "refs/pr/1", and becomes a path in the cache.
inline bool is_revision(std::string_view revision) {
  for (auto slash = revision.find('/'); slash != std::string_view::npos; slash = revision.find('/')) {
    if (!is_plain_file_name(revision.substr(0, slash))) return false;
    revision.remove_prefix(slash + 1);
  }
  return is_plain_file_name(revision);
}

/// Decides which files of a model are needed, and whether they come from the cache or the hub.
class ModelFetch {
 public:
  ModelFetch(std::string model, HubOptions options)
      : model_(std::move(model)), options_(std::move(options)), cache_(hub_cache_folder(), model_) {}

  std::filesystem::path run() {
    if (const char* variable = hub_offline_variable()) return from_cache(std::string(variable) + " is set");
    try {
      return from_hub();
    } catch (const NetworkError& error) {
      return from_cache(std::string("the hub is out of reach (") + error.what() + ")");
    }
  }

 private:
  void log(const std::string& message) const {
    if (options_.log) options_.log(message);
  }

  std::filesystem::path from_cache(const std::string& reason) const {
    const auto commit = cache_.commit_of(options_.revision);
    const std::string missing = commit ? first_missing(*commit) : "revision " + options_.revision;
    if (!commit || !missing.empty()) {
      throw NetworkError("cannot fetch " + model_ + ", which is not a folder either: " + reason + ", and the cache " +
                         cache_.folder().string() + " lacks " + missing);
    }
    log("using the cached copy of " + model_ + " (commit " + commit->substr(0, 7) + "), because " + reason);
    return cache_.snapshot(*commit);
  }

  /// A file that keeps a cached snapshot from being complete, or an empty string. Other clients fetch single files, and
  /// a cased vocabulary without its tokenizer_config.json would silently be read as uncased.
  std::string first_missing(const std::string& commit) const {
    const auto has = [&](const std::string& file) { return cache_.has(commit, file); };
    const auto settled = [&](const std::string& file) { return has(file) || cache_.known_absent(commit, file); };
    if (!has("config.json")) return "config.json";
    if (!has(weights_file_name)) {
      if (!has(shard_index_file_name)) return weights_file_name;
      for (const auto& shard : read_shard_index(cache_.snapshot(commit) / shard_index_file_name).shards) {
        if (!has(shard)) return shard;
      }
    }
    if (describes_images(commit))
      return is_timm(commit) || settled(preprocessor_file_name) ? "" : preprocessor_file_name;
    if (!has("vocab.txt") && !settled("tokenizer.json")) return "tokenizer.json";
    if (!has("tokenizer.json") && !settled("vocab.txt")) return "vocab.txt";
    return settled("tokenizer_config.json") ? "" : "tokenizer_config.json";
  }

  bool config_has(const std::string& commit, const char* key) const {
    return Json::parse(read_file(cache_.snapshot(commit) / "config.json"), nullptr, false).contains(key);
  }
  bool is_timm(const std::string& commit) const { return config_has(commit, "architecture"); }
  bool describes_images(const std::string& commit) const {
    return is_timm(commit) || config_has(commit, "num_channels");
  }

  std::filesystem::path from_hub() {
    HubClient client(model_);
    const auto config = client.describe(options_.revision, "config.json");
    if (!config) {
      fail(model_, " is neither a folder nor a model on the hub: ", client.origin(), " has no config.json for it at ",
           "revision ", options_.revision);
    }
    // From here on we ask by commit, so that a push in the meantime cannot mix two versions.
    const std::string& commit = config->commit;
    if (!cache_.has(commit, "config.json")) store(client, "config.json", *config);
    // The weights come last: a snapshot that has them has everything.
    if (describes_images(commit)) {
      fetch(client, commit, preprocessor_file_name);
    } else {
      for (const char* file :
           {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tokenizer.json", "vocab.txt"}) {
        fetch(client, commit, file);
      }
    }
    if (!fetch(client, commit, weights_file_name)) fetch_shards(client, commit);
    cache_.set_commit(options_.revision, commit);
    return cache_.snapshot(commit);
  }

  void fetch_shards(HubClient& client, const std::string& commit) const {
    if (!fetch(client, commit, shard_index_file_name)) {
      fail("the model ", model_, " has no weights as ", weights_file_name, " or ", shard_index_file_name, ". ",
           conversion_advice(model_, "converted"));
    }
    for (const auto& shard : read_shard_index(cache_.snapshot(commit) / shard_index_file_name).shards) {
      if (!fetch(client, commit, shard)) {
        fail(shard_index_file_name, " of ", model_, " lists the shard ", shard, ", which the hub does not have");
      }
    }
  }

  /// False if the model has no such file. Files marked absent are asked for again, as a mirror may have caught up.
  bool fetch(HubClient& client, const std::string& commit, const std::string& file) const {
    if (cache_.has(commit, file)) return true;
    const auto remote = client.describe(commit, file);
    if (!remote) {
      cache_.mark_absent(commit, file);
      return false;
    }
    if (remote->commit != commit) {
      fail(client.origin(), " sent ", file, " of ", model_, " from commit ", remote->commit, " instead of ", commit);
    }
    store(client, file, *remote);
    return true;
  }

  void store(HubClient& client, const std::string& file, const RemoteFile& remote) const {
    const std::string what = file + " of " + model_;
    const auto download = [&](const std::filesystem::path& blob) {
      log("downloading " + what + " (" + describe_size(remote.size) + ")");
      for (int attempt = 1;; ++attempt) {
        try {
          client.download(file, remote, blob);
          return;
        } catch (const NetworkError& error) {
          if (attempt == 3) throw;
          log("trying " + what + " again: " + error.what());
          std::this_thread::sleep_for(std::chrono::milliseconds(200 * attempt));
        }
      }
    };
    cache_.add(remote.commit, file, remote.etag, download, [&] { log("waiting for another download of " + what); });
  }

  static std::string describe_size(std::uint64_t bytes) {
    if (bytes >= 10'000'000) return std::to_string(bytes / 1'000'000) + " MB";
    return bytes >= 10'000 ? std::to_string(bytes / 1000) + " kB" : std::to_string(bytes) + " bytes";
  }

  std::string model_;
  HubOptions options_;
  HubCache cache_;
};

}  // namespace detail

/// The folder that holds a model's configuration, weights, and tokenizer or preprocessing. An existing folder is
/// returned as it is; any other name is fetched from the Hugging Face hub into the cache that Python's clients use.
/// Throws `NetworkError` if that needs a network and there is none.
inline std::filesystem::path fetch_model(const std::string& name_or_folder, const HubOptions& options = {}) {
  if (name_or_folder.empty()) detail::fail("the model's name is empty: give a folder or a name on the hub");
  if (detail::is_folder(name_or_folder)) return name_or_folder;
  if (detail::is_file(name_or_folder)) {
    detail::fail(name_or_folder, " is a file, but a model is a folder with config.json and the weights");
  }
  if (!detail::is_model_name(name_or_folder)) detail::fail("the model folder ", name_or_folder, " does not exist");
  if (!detail::is_revision(options.revision)) {
    detail::fail("the revision \"", options.revision, "\" is not the name of a branch, a tag or a commit");
  }
  return detail::ModelFetch(name_or_folder, options).run();
}

}  // namespace halfstep
