#pragma once

#include <halfstep/hub/cache.hpp>
#include <halfstep/hub/client.hpp>
#include <halfstep/hub/hub.hpp>
#include <halfstep/hub/settings.hpp>
#include <halfstep/io/conversion_advice.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/shard_index.hpp>
#include <halfstep/io/stored_weights.hpp>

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
  ModelFetch(std::string model, HubOptions options, FetchHooks hooks)
      : model_(std::move(model)),
        options_(std::move(options)),
        hooks_(std::move(hooks)),
        cache_(hub_cache_folder(), model_) {}

  std::filesystem::path run(Freshness freshness) {
    if (freshness == Freshness::cached_will_do && missing_from_cache().empty()) return cached_snapshot();
    if (const char* variable = hub_offline_variable())
      return from_cache<NetworkError>(std::string(variable) + " is set");
    try {
      return from_hub();
    } catch (const HubRefusal& refusal) {
      if (!missing_from_cache().empty()) throw;
      return from_cache<Error>(std::string("the hub refuses it (") + refusal.what() + ")");
    } catch (const ServerError& error) {
      return from_cache<ServerError>(std::string("the hub is busy or failing (") + error.what() + ")");
    } catch (const NetworkError& error) {
      return from_cache<NetworkError>(std::string("the hub is out of reach (") + error.what() + ")");
    }
  }

 private:
  void log(const std::string& message) const {
    if (options_.log) options_.log(message);
  }

  void wait(const std::string& reason, unsigned seconds) const {
    log(message(reason, "; trying again in ", seconds, " s"));
    if (hooks_.sleep) return hooks_.sleep(seconds);
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
  }

  /// Empty if the cache has the whole revision.
  std::string missing_from_cache() const {
    const auto commit = cache_.commit_of(options_.revision);
    return commit ? first_missing(*commit) : "revision " + options_.revision;
  }

  std::filesystem::path cached_snapshot() const { return cache_.snapshot(cache_.commit_of(options_.revision).value()); }

  template <class Failure>
  std::filesystem::path from_cache(const std::string& reason) const {
    if (const std::string missing = missing_from_cache(); !missing.empty()) {
      throw Failure("cannot fetch " + model_ + ", which is not a folder either: " + reason + ", and the cache " +
                    cache_.folder().string() + " lacks " + missing);
    }
    std::filesystem::path snapshot = cached_snapshot();
    log(message("using the cached copy of ", model_, " (commit ", snapshot.filename().string().substr(0, 7),
                "), because ", reason));
    return snapshot;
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
    for (const std::string& file : hooks_.further_files) {
      if (!settled(file)) return file;
    }
    if (!has(weights_file_name)) {
      if (!has(shard_index_file_name)) return weights_file_name;
      for (const auto& shard : read_shard_index(cache_.snapshot(commit) / shard_index_file_name).shards) {
        if (!has(shard)) return shard;
      }
    }
    if (const ModelKind kind = kind_of(commit); kind != ModelKind::text)
      return kind == ModelKind::timm || settled(preprocessor_file_name) ? "" : preprocessor_file_name;
    if (!has("vocab.txt") && !settled("tokenizer.json")) return "tokenizer.json";
    if (!has("tokenizer.json") && !settled("vocab.txt")) return "vocab.txt";
    return settled("tokenizer_config.json") ? "" : "tokenizer_config.json";
  }

  ModelKind kind_of(const std::string& commit) const {
    return kind_of_model(cache_.snapshot(commit) / config_file_name);
  }

  [[gnu::cold]] std::filesystem::path from_hub() {
    HubClient client(model_, [this](const std::string& reason, unsigned seconds) { wait(reason, seconds); });
    const std::string commit = fetch_settings(client);
    std::filesystem::path snapshot = cache_.snapshot(commit);
    if (hooks_.check_config && cache_.has(commit, config_file_name)) hooks_.check_config(snapshot / config_file_name);
    const bool adapted = fetch(client, commit, adapter_settings);
    if (adapted) fetch_adapter(client, commit);
    if (kind_of(commit) == ModelKind::text) {
      for (const char* file :
           {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tokenizer.json", "vocab.txt"}) {
        fetch(client, commit, file);
      }
    } else {
      fetch(client, commit, preprocessor_file_name);
    }
    for (const std::string& file : hooks_.further_files) fetch(client, commit, file);
    // An adapter may lack what its base model has.
    const bool has_weights = cache_.has(commit, weights_file_name) || cache_.has(commit, shard_index_file_name);
    if (hooks_.check_inputs && !adapted && !has_weights && offers_weights(client, commit))
      hooks_.check_inputs(snapshot);
    // The weights come last: a snapshot that has them has everything.
    if (!fetch(client, commit, weights_file_name)) fetch_shards(client, commit, adapted);
    cache_.set_commit(options_.revision, commit);
    return snapshot;
  }

  /// Fetches config.json, or else an adapter's settings, and returns their commit. All else is asked for by that, so
  /// that a push in the meantime cannot mix two versions.
  std::string fetch_settings(HubClient& client) const {
    // No one should wait for a hub in trouble while the cache has the model.
    const int retries = missing_from_cache().empty() ? 0 : Retries::usual;
    for (const char* file : {config_file_name, adapter_settings}) {
      const std::optional<RemoteFile> remote = client.describe(options_.revision, file, retries).file;
      if (!remote) continue;
      if (!cache_.has(remote->commit, file)) store(client, file, *remote);
      return remote->commit;
    }
    throw HubRefusal(message(model_, " is neither a folder nor a model on the hub: ", client.origin(),
                             " has no config.json for it at revision ", options_.revision));
  }

  /// Without safetensors, the advice to convert them comes first, since that also converts the tokenizer.
  static bool offers_weights(HubClient& client, const std::string& commit) {
    return client.describe(commit, weights_file_name).file || client.describe(commit, shard_index_file_name).file;
  }

  void fetch_adapter(HubClient& client, const std::string& commit) const {
    if (hooks_.check_config) read_adapter_settings(cache_.snapshot(commit));  // Refuses the kinds that we lack.
    require(fetch(client, commit, adapter_weights), "the model ", model_, " has ", adapter_settings, ", but no ",
            adapter_weights);
    fetch(client, commit, adapted_config_file_name);
  }

  void fetch_shards(HubClient& client, const std::string& commit, bool may_be_absent) const {
    if (!fetch(client, commit, shard_index_file_name)) {
      if (may_be_absent) return;
      fail("the model ", model_, " has no weights as ", weights_file_name, " or ", shard_index_file_name, ". ",
           conversion_advice(kind_of(commit), model_, options_.revision));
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
      PartialBlob partial(blob, remote);
      log(message("downloading ", what, " (", describe_size(remote.size),
                  partial.size() > 0 ? ", of which " + describe_size(partial.size()) + " are there already" : "", ")"));
      client.download(file, remote, partial);
    };
    cache_.add(remote.commit, file, remote.etag, download, [&] { log("waiting for another download of " + what); });
  }

  static std::string describe_size(std::uint64_t bytes) {
    if (bytes >= 10'000'000) return std::to_string(bytes / 1'000'000) + " MB";
    return bytes >= 10'000 ? std::to_string(bytes / 1000) + " kB" : std::to_string(bytes) + " bytes";
  }

  std::string model_;
  HubOptions options_;
  FetchHooks hooks_;
  HubCache cache_;
};

inline std::filesystem::path fetch_folder(const std::string& name_or_folder, const HubOptions& options,
                                          const FetchHooks& hooks, Freshness freshness) {
  if (name_or_folder.empty()) fail("the model's name is empty: give a folder or a name on the hub");
  if (is_folder(name_or_folder)) return name_or_folder;
  if (is_file(name_or_folder)) {
    fail(name_or_folder, " is a file, but a model is a folder with config.json and the weights");
  }
  if (!is_model_name(name_or_folder)) fail("the model folder ", name_or_folder, " does not exist");
  if (!is_revision(options.revision)) {
    fail("the revision \"", options.revision, "\" is not the name of a branch, a tag or a commit");
  }
  return ModelFetch(name_or_folder, options, hooks).run(freshness);
}

inline bool is_adapter_alone(const std::filesystem::path& folder) {
  return is_file(folder / adapter_settings) && !has_weights(folder);
}

/// As in PEFT, a relative path starts from the working directory.
inline std::filesystem::path fetch_base_model(const std::filesystem::path& adapter, HubOptions options,
                                              FetchHooks hooks, Freshness freshness) {
  const Json json = read_json(adapter / adapter_settings);
  const JsonView settings(json, (adapter / adapter_settings).string());
  const JsonView name = settings["base_model_name_or_path"];
  options.revision = settings["revision"] ? settings["revision"].string() : "main";
  const std::string& model = name.string();
  hooks.check_inputs = {};  // The adapter may bring its own.
  std::filesystem::path base;
  try {
    base = fetch_folder(model, options, hooks, freshness);
  } catch (const ServerError& error) {
    throw ServerError(name.place() + ": " + error.what());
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
    places.weights = fetch_base_model(folder, {}, {}, Freshness::cached_will_do);
    if (!is_file(places.config)) places.config = places.weights / config_file_name;
    if (!is_file(folder / "tokenizer.json") && !is_file(folder / "vocab.txt")) places.tokenizer = places.weights;
  }
  if (!places.adapter.empty() && is_file(folder / adapted_config_file_name))
    places.config = folder / adapted_config_file_name;
  return places;
}

HALFSTEP_FILES_INLINE std::filesystem::path fetch_with(const FetchHooks& hooks, const std::string& name_or_folder,
                                                       const HubOptions& options) {
  std::filesystem::path folder = fetch_folder(name_or_folder, options, hooks, Freshness::latest);
  finish_saving(folder);
  if (is_adapter_alone(folder)) fetch_base_model(folder, options, hooks, Freshness::latest);
  return folder;
}

}  // namespace detail

HALFSTEP_FILES_INLINE std::filesystem::path fetch_model(const std::string& name_or_folder, const HubOptions& options) {
  return detail::fetch_with({}, name_or_folder, options);
}

}  // namespace halfstep
