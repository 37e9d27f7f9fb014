#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/hub/remote_file.hpp>
#include <halfstep/hub/settings.hpp>
#include <hub/mock_server.hpp>
#include <support/files.hpp>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep::test {

using Seconds = std::vector<unsigned>;

inline std::string hash(const EVP_MD* algorithm, const std::string& bytes) {
  detail::Digest digest(algorithm);
  digest.add(bytes);
  return digest.finish();
}

/// Changes variables until it is destroyed.
class Environment {
 public:
  Environment() = default;
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() {
    for (const auto& [name, value] : saved_) assign(name, value);
  }

  void set(const std::string& name, const std::optional<std::string>& value) {
    const char* old = std::getenv(name.c_str());
    saved_.emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    assign(name, value);
  }

 private:
  static void assign(const std::string& name, const std::optional<std::string>& value) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> saved_;
};

/// Answers as the real hub does: "old/name" was renamed, small files redirect within the hub, weights to other storage.
struct HubState {
  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files{{"config.json", "{}"},
                                           {"vocab.txt", "[UNK]\n"},
                                           {"tokenizer_config.json", "{ }"},
                                           {"model.safetensors", "the weights"}};
  MockServer::Handler hub_override;
  MockServer::Handler storage_override;

  /// Git's hash for JSON and the vocabulary, and SHA-256 for the weights.
  static std::string etag(const std::string& contents) {
    if (!contents.starts_with('{') && !contents.starts_with('[')) return hash(EVP_sha256(), contents);
    return hash(EVP_sha1(), "blob " + std::to_string(contents.size()) + '\0' + contents);
  }
  static std::string file_of(const Request& request) {
    const std::filesystem::path path = request.target;
    const std::string folder = path.parent_path().filename();
    const bool in_subfolder = folder == "1_Pooling" || folder == "2_Dense";
    return in_subfolder ? folder / path.filename() : path.filename();
  }

  std::string from_hub(const Request& request, const std::string& storage_url) const {
    if (hub_override) return hub_override(request);
    std::string path = request.target;
    if (path.starts_with("http://")) path.erase(0, path.find('/', 7));  // We are being used as a proxy.
    if (path.starts_with("/old/name/")) return reply(request, 307, "Location: /owner/model" + path.substr(9) + "\r\n");
    const std::string file = file_of(request);
    const std::string known = "X-Repo-Commit: " + commit + "\r\n";
    if (path.starts_with("/api/")) {
      return reply(request, 200, known + "ETag: W/\"" + etag(files.at(file)) + "\"\r\n", files.at(file));
    }
    if (!path.starts_with("/owner/model/")) return reply(request, 401, "X-Error-Code: RepoNotFound\r\n");
    const auto at = [&](const std::string& revision) { return path.ends_with("/resolve/" + revision + "/" + file); };
    if (!at("main") && !at("refs%2Fpr%2F1") && !at(commit)) {
      return reply(request, 404, "X-Error-Code: RevisionNotFound\r\n");
    }
    if (!files.contains(file)) return reply(request, 404, known + "X-Error-Code: EntryNotFound\r\n");
    if (!file.ends_with(".safetensors")) return reply(request, 307, known + "Location: /api/" + file + "\r\n", "Moved");
    return reply(request, 302,
                 known + "X-Linked-Etag: \"" + etag(files.at(file)) + "\"\r\nX-Linked-Size: " +
                     std::to_string(files.at(file).size()) + "\r\nLocation: " + storage_url + "/" + file + "\r\n",
                 "Found");
  }

  std::string from_storage(const Request& request) const {
    if (storage_override) return storage_override(request);
    return reply(request, 200, "ETag: \"of-the-storage\"\r\n", files.at(file_of(request)));
  }
};

struct Hub {
  HubState state;
  TemporaryFolder home;
  Environment environment;
  MockServer storage{[this](const Request& request) { return state.from_storage(request); }};
  MockServer hub{[this](const Request& request) { return state.from_hub(request, storage.url()); }};
  std::filesystem::path cache = home / ".cache/huggingface/hub/models--owner--model";
  std::string log;
  Seconds waits;  ///< Noted, and not waited for.

  Hub() {
    for (const char* name : {"HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HF_HUB_OFFLINE",
                             "TRANSFORMERS_OFFLINE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH",
                             "HF_HUB_DISABLE_IMPLICIT_TOKEN", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY",
                             "no_proxy", "NO_PROXY"}) {
      environment.set(name, std::nullopt);
    }
    environment.set("HOME", home.path());
    environment.set("HF_ENDPOINT", hub.url() + "/");
    environment.set("HF_HUB_ETAG_TIMEOUT", "1500000000000");
    environment.set("HF_HUB_DOWNLOAD_TIMEOUT", "30.5");
  }

  std::filesystem::path fetch(const std::string& name = "owner/model", const std::string& revision = "main") {
    log.clear();
    waits.clear();
    return detail::fetch_with({.sleep = [this](unsigned seconds) { waits.push_back(seconds); }}, name,
                              {revision, [this](std::string_view line) { log += std::string(line) + "\n"; }});
  }

  void change(const std::function<void()>& action) {
    hub.between_requests([&] { storage.between_requests(action); });
  }
  void hub_answers(const MockServer::Handler& handler) {
    change([&] { state.hub_override = handler; });
  }
  void hub_answers(int status, const std::string& headers) {
    hub_answers([=](const Request& request) { return reply(request, status, headers); });
  }
  void lose_network() {
    hub_answers([](const Request&) { return std::string(); });
  }
  bool logged(const std::string& text) const { return log.find(text) != std::string::npos; }
};

}  // namespace halfstep::test
