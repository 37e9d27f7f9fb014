#pragma once

#include <halfstep/hub/cache.hpp>
#include <halfstep/hub/client.hpp>
#include <halfstep/hub/hub.hpp>
#include <halfstep/hub/settings.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/shard_index.hpp>

#include <chrono>
#include <thread>

namespace halfstep {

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

enum class Freshness { latest, cached_will_do };

/// Decides which files of a model are needed, and whether they come from the cache or the hub.
class ModelFetch {
 public:
  ModelFetch(std::string model, HubOptions options)
      : model_(std::move(model)), options_(std::move(options)), cache_(hub_cache_folder(), model_) {}

  std::filesystem::path run(Freshness freshness) {
    if (freshness == Freshness::cached_will_do) {
      const auto commit = cache_.commit_of(options_.revision);
      if (commit && first_missing(*commit).empty()) return cache_.snapshot(*commit);
    }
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
    if (has(adapter_settings)) {
      if (!has(adapter_weights)) return adapter_weights;
      if (!has(weights_file_name) && !has(shard_index_file_name)) {
        const bool alone = cache_.known_absent(commit, weights_file_name) || cache_.known_absent(commit, "config.json");
        return alone ? "" : weights_file_name;
      }
    }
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
    return cache_.has(commit, "config.json") && read_json(cache_.snapshot(commit) / "config.json").contains(key);
  }
  bool is_timm(const std::string& commit) const { return config_has(commit, "architecture"); }
  bool describes_images(const std::string& commit) const {
    return is_timm(commit) || config_has(commit, "num_channels");
  }

  [[gnu::cold]] std::filesystem::path from_hub() {
    HubClient client(model_);
    const char* first = "config.json";
    std::optional<RemoteFile> remote = client.describe(options_.revision, first).file;
    if (!remote) {
      first = adapter_settings;
      remote = client.describe(options_.revision, first).file;
    }
    if (!remote) {
      fail(model_, " is neither a folder nor a model on the hub: ", client.origin(), " has no config.json for it at ",
           "revision ", options_.revision);
    }
    // From here on we ask by commit, so that a push in the meantime cannot mix two versions.
    const std::string& commit = remote->commit;
    if (!cache_.has(commit, first)) store(client, first, *remote);
    const bool adapted = fetch(client, commit, adapter_settings);
    if (adapted) fetch_adapter(client, commit);
    // The weights come last: a snapshot that has them has everything.
    if (describes_images(commit)) {
      fetch(client, commit, preprocessor_file_name);
    } else {
      for (const char* file :
           {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tokenizer.json", "vocab.txt"}) {
        fetch(client, commit, file);
      }
    }
    if (!fetch(client, commit, weights_file_name)) fetch_shards(client, commit, adapted);
    cache_.set_commit(options_.revision, commit);
    return cache_.snapshot(commit);
  }

  void fetch_adapter(HubClient& client, const std::string& commit) const {
    require(fetch(client, commit, adapter_weights), "the model ", model_, " has ", adapter_settings, ", but no ",
            adapter_weights);
    fetch(client, commit, adapted_config_file_name);
  }

  void fetch_shards(HubClient& client, const std::string& commit, bool may_be_absent) const {
    if (!fetch(client, commit, shard_index_file_name)) {
      if (may_be_absent) return;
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
    const auto [remote, known_absent] = client.describe(commit, file);
    if (known_absent) cache_.mark_absent(commit, file);
    if (!remote) return false;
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

inline std::filesystem::path fetch_folder(const std::string& name_or_folder, const HubOptions& options,
                                          Freshness freshness) {
  if (name_or_folder.empty()) fail("the model's name is empty: give a folder or a name on the hub");
  if (is_folder(name_or_folder)) return name_or_folder;
  if (is_file(name_or_folder)) {
    fail(name_or_folder, " is a file, but a model is a folder with config.json and the weights");
  }
  if (!is_model_name(name_or_folder)) fail("the model folder ", name_or_folder, " does not exist");
  if (!is_revision(options.revision)) {
    fail("the revision \"", options.revision, "\" is not the name of a branch, a tag or a commit");
  }
  return ModelFetch(name_or_folder, options).run(freshness);
}

inline bool is_adapter_alone(const std::filesystem::path& folder) {
  return is_file(folder / adapter_settings) && !has_weights(folder);
}

/// As in PEFT, a relative path starts from the working directory.
inline std::filesystem::path fetch_base_model(const std::filesystem::path& adapter, HubOptions options,
                                              Freshness freshness) {
  const Json json = read_json(adapter / adapter_settings);
  const JsonView settings(json, (adapter / adapter_settings).string());
  const JsonView name = settings["base_model_name_or_path"];
  options.revision = settings["revision"] ? settings["revision"].string() : "main";
  const std::string& model = name.string();
  std::filesystem::path base;
  try {
    base = fetch_folder(model, options, freshness);
  } catch (const NetworkError& error) {
    throw NetworkError(name.place() + ": " + error.what());
  } catch (const Error& error) {
    fail(name.place(), ": ", error.what());
  }
  finish_saving(base);
  require(!is_file(base / adapter_settings), name.place(), ": ", model, " has an adapter of its own");
  return base;
}

HALFSTEP_FILES_INLINE ModelPlaces locate_model(const std::filesystem::path& folder) {
  finish_saving(folder);
  ModelPlaces places{.config = folder / config_file_name, .weights = folder, .tokenizer = folder};
  if (is_file(folder / adapter_settings)) places.adapter = folder;
  if (is_adapter_alone(folder)) {
    places.weights = fetch_base_model(folder, {}, Freshness::cached_will_do);
    if (!is_file(places.config)) places.config = places.weights / config_file_name;
    if (!is_file(folder / "tokenizer.json") && !is_file(folder / "vocab.txt")) places.tokenizer = places.weights;
  }
  if (!places.adapter.empty() && is_file(folder / adapted_config_file_name))
    places.config = folder / adapted_config_file_name;
  return places;
}

}  // namespace detail

HALFSTEP_FILES_INLINE std::filesystem::path fetch_model(const std::string& name_or_folder, const HubOptions& options) {
  std::filesystem::path folder = detail::fetch_folder(name_or_folder, options, detail::Freshness::latest);
  detail::finish_saving(folder);
  if (detail::is_adapter_alone(folder)) detail::fetch_base_model(folder, options, detail::Freshness::latest);
  return folder;
}

}  // namespace halfstep
