#include <doctest/doctest.h>
#include <halfstep/hub/hub.hpp>
#include <halfstep/hub/sha.hpp>
#include <hub/mock_server.hpp>
#include <support/files.hpp>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace {

namespace fs = std::filesystem;
using halfstep::fetch_model;
using halfstep::NetworkError;
using halfstep::detail::Sha;
using namespace halfstep::test;

std::string hash(Sha::Kind kind, const std::string& bytes) {
  Sha sha(kind);
  for (std::size_t at = 0; at < bytes.size(); at += 100) sha.add(std::string_view(bytes).substr(at, 100));
  return sha.hex();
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
    if (!contents.starts_with('{') && !contents.starts_with('[')) return hash(Sha::Kind::sha256, contents);
    return hash(Sha::Kind::sha1, "blob " + std::to_string(contents.size()) + '\0' + contents);
  }
  static std::string file_of(const Request& request) { return request.target.substr(request.target.rfind('/') + 1); }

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
  fs::path cache = home / ".cache/huggingface/hub/models--owner--model";
  std::string log;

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

  fs::path fetch(const std::string& name = "owner/model", const std::string& revision = "main") {
    log.clear();
    return fetch_model(name, {revision, [this](std::string_view line) { log += std::string(line) + "\n"; }});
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

TEST_CASE_FIXTURE(Hub, "a model is downloaded once, into the layout of huggingface_hub") {
  const fs::path folder = fetch();
  CHECK(folder == cache / "snapshots" / state.commit);
  for (const auto& file : state.files) {
    CHECK(read_file(folder / file.first) == file.second);
    CHECK(fs::read_symlink(folder / file.first) == "../../blobs/" + HubState::etag(file.second));
  }
  CHECK(read_file(cache / "refs/main") == state.commit);
  CHECK(fs::exists(cache / ".no_exist" / state.commit / "tokenizer.json"));
  CHECK(fs::exists(cache.parent_path() / ".locks/models--owner--model" / (HubState::etag("{}") + ".lock")));
  CHECK(logged("downloading model.safetensors of owner/model (11 bytes)"));
  CHECK(hub.count("/resolve/main/") == 1);  // Every other request names the commit.

  const auto downloads = hub.count("GET ");
  CHECK(fetch() == folder);
  CHECK(hub.count("GET ") == downloads);
  CHECK(log.empty());
}

TEST_CASE_FIXTURE(Hub, "a new commit downloads only what changed") {
  const fs::path first = fetch();
  change([&] {
    state.commit = std::string(40, 'b');
    state.files["config.json"] = "{\"new\": 1}";
  });
  CHECK(read_file(fetch() / "config.json") == "{\"new\": 1}");
  CHECK(read_file(first / "config.json") == "{}");
  CHECK(read_file(cache / "refs/main") == state.commit);
  CHECK(storage.count("GET ") == 1);
}

TEST_CASE_FIXTURE(Hub, "renamed models and other revisions are fetched") {
  CHECK(read_file(fetch("old/name") / "model.safetensors") == "the weights");
  fetch("owner/model", "refs/pr/1");
  CHECK(read_file(cache / "refs/refs/pr/1") == state.commit);
  CHECK_ERROR(fetch("owner/model", "v9"), "owner/model", "no revision \"v9\"");
  CHECK_ERROR(fetch("owner/model", "../../x"), "\"../../x\" is not the name of a branch");
}

TEST_CASE_FIXTURE(Hub, "all the shards of a model are fetched") {
  const auto publish = [&](char version, const std::string& second_shard) {
    change([&] {
      state.commit = std::string(40, version);
      state.files["model.safetensors.index.json"] =
          R"({"weight_map":{"a":"1.safetensors","b":")" + second_shard + "\"}}";
    });
  };
  change([&] { state.files = {{"config.json", "{}"}, {"1.safetensors", "one"}, {"2.safetensors", "two"}}; });
  CHECK_ERROR(fetch(), "owner/model has no weights", "save_pretrained");
  publish('b', "3.safetensors");
  CHECK_ERROR(fetch(), "shard 3.safetensors");
  publish('c', "../2.safetensors");
  CHECK_ERROR(fetch(), "../2.safetensors", "beside the index");
  publish('d', "2.safetensors");
  const fs::path folder = fetch();
  CHECK(read_file(folder / "1.safetensors") + read_file(folder / "2.safetensors") == "onetwo");
  lose_network();
  CHECK(fetch() == folder);
  fs::remove(folder / "2.safetensors");
  CHECK_ERROR(fetch(), "lacks 2.safetensors");
}

TEST_CASE_FIXTURE(Hub, "without the hub only a complete cached model is used, and the log says so") {
  const fs::path folder = fetch();
  std::string reason = "out of reach";
  SUBCASE("no answer") { lose_network(); }
  SUBCASE("the hub is down") { hub_answers(503, ""); }
  SUBCASE("a login page answers") { hub_answers(200, ""); }
  SUBCASE("endless redirects") { hub_answers(307, "Location: /again\r\n"); }
  SUBCASE("HF_HUB_OFFLINE") { environment.set(reason = "HF_HUB_OFFLINE", "1"); }
  SUBCASE("TRANSFORMERS_OFFLINE") { environment.set(reason = "TRANSFORMERS_OFFLINE", "True"); }
  const auto requests = hub.count("");
  CHECK(fetch() == folder);
  CHECK(logged("using the cached copy of owner/model"));
  CHECK(logged(reason));
  CHECK((hub.count("") == requests) == reason.ends_with("OFFLINE"));
  CHECK_THROWS_AS(fetch("owner/other"), NetworkError);
  for (const char* file : {"tokenizer_config.json", "vocab.txt", "model.safetensors", "config.json"}) {
    fs::remove(fs::canonical(folder / file));
    CHECK_ERROR(fetch(), "owner/model", reason, std::string("lacks ") + file);
  }
}

TEST_CASE_FIXTURE(Hub, "a partial or damaged download is never kept") {
  MockServer::Handler broken;
  SUBCASE("cut off") {
    broken = [](const Request&) { return "HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\nthe we"; };
  }
  SUBCASE("short") {
    broken = [](const Request& request) { return reply(request, 200, "", "the we"); };
  }
  SUBCASE("long") {
    broken = [](const Request& request) { return reply(request, 200, "", "the weights and more"); };
  }
  SUBCASE("other bytes") {
    broken = [](const Request& request) { return reply(request, 200, "", "the wrights"); };
  }
  const std::string blob = HubState::etag("the weights");
  write_file(cache / "blobs" / (blob + ".of-a-killed-process.incomplete"), "the");
  change([&] { state.storage_override = broken; });
  CHECK_THROWS_AS(fetch(), NetworkError);
  CHECK(storage.count("GET ") == 3);
  for (const auto& entry : fs::directory_iterator(cache / "blobs")) {
    CHECK_FALSE(entry.path().filename().string().starts_with(blob));
  }
  CHECK_FALSE(fs::exists(cache / "refs/main"));
  change([&] { state.storage_override = nullptr; });
  CHECK(read_file(fetch() / "model.safetensors") == "the weights");
}

TEST_CASE_FIXTURE(Hub, "simultaneous fetches share one download") {
  auto other = std::async(std::launch::async, [] { return fetch_model("owner/model"); });
  const fs::path folder = fetch();
  CHECK(other.get() == folder);
  CHECK(storage.count("GET ") == 1);
}

TEST_CASE_FIXTURE(Hub, "the token goes to the hub and nowhere else") {
  write_file(home / ".cache/huggingface/token", "from-file\n");
  std::string token = "from-file";
  SUBCASE("from the file") {}
  SUBCASE("from the variable") { environment.set("HF_TOKEN", token = "from-variable"); }
  fetch("old/name");
  CHECK(hub.count("Authorization: Bearer " + token + "\r\n") == hub.count(""));
  CHECK(storage.count("GET ") == 1);
  CHECK(storage.count("Authorization") == 0);
  environment.set("HF_TOKEN", "two\r\nlines");
  CHECK_ERROR(fetch(), "HF_TOKEN", "one word");
}

TEST_CASE_FIXTURE(Hub, "the variables choose the cache in the order of huggingface_hub") {
  const std::pair<const char*, const char*> variables[] = {
      {"XDG_CACHE_HOME", "/huggingface/hub"}, {"HF_HOME", "/hub"}, {"HUGGINGFACE_HUB_CACHE", ""}, {"HF_HUB_CACHE", ""}};
  for (const auto& variable : variables) {
    const std::string name = variable.first;
    environment.set(name, "~/" + name);
    CHECK(fetch() == home / (name + variable.second) / "models--owner--model/snapshots" / state.commit);
  }
}

TEST_CASE_FIXTURE(Hub, "hub requests go through the proxy") {
  MockServer proxy([&](const Request& request) {
    return request.target.starts_with(storage.url() + "/") ? state.from_storage(request)
                                                           : state.from_hub(request, storage.url());
  });
  SUBCASE("lower case") { environment.set("http_proxy", proxy.url()); }
  SUBCASE("upper case") { environment.set("HTTP_PROXY", proxy.url()); }
  CHECK(read_file(fetch() / "model.safetensors") == "the weights");
  CHECK(hub.count("") + storage.count("") == 0);
  environment.set("NO_PROXY", "127.0.0.1");
  fetch();
  CHECK(hub.count("") > 0);
}

TEST_CASE_FIXTURE(Hub, "a hub that stays silent times out") {
  std::promise<void> release;
  hub_answers([released = release.get_future().share()](const Request&) {
    released.wait_for(std::chrono::seconds(20));
    return std::string();
  });
  environment.set("HF_HUB_ETAG_TIMEOUT", "1");
  CHECK_ERROR(fetch(), "out of reach", "timed out");
  release.set_value();
  environment.set("HF_HUB_ETAG_TIMEOUT", "soon");
  CHECK_ERROR(fetch(), "HF_HUB_ETAG_TIMEOUT", "soon");
}

TEST_CASE_FIXTURE(Hub, "what the hub sends cannot name a file outside the cache") {
  hub_answers(200, "X-Repo-Commit: ../../x\r\nETag: \"abc\"\r\n");
  CHECK_ERROR(fetch(), "invalid commit \"../../x\"");
  hub_answers(200, "X-Repo-Commit: " + state.commit + "\r\nETag: \"a/../../x\"\r\n");
  CHECK_ERROR(fetch(), "invalid etag \"a/../../x\"");
  write_file(home / "local", "{}");
  hub_answers(302, "Location: file://" + (home / "local").string() + "\r\n");
  CHECK_ERROR(fetch(), "not HTTPS");
  CHECK_FALSE(fs::exists(cache));
}

TEST_CASE_FIXTURE(Hub, "folders and wrong names are told apart") {
  CHECK(fetch(home.path()) == home.path());
  for (const std::string& path : {(home / "absent").string(), std::string("./absent"), std::string("a/b/c")}) {
    CHECK_ERROR(fetch(path), path, "does not exist");
  }
  write_file(home / "config.json", "{}");
  CHECK_ERROR(fetch(home / "config.json"), "config.json is a file");
  CHECK(hub.count("") == 0);
  CHECK_ERROR(fetch("owner/typo"), "owner/typo is neither a folder nor a model", "401");
  hub_answers(403, "X-Error-Code: GatedRepo\r\n");
  CHECK_ERROR(fetch(), "owner/model is gated", "HF_TOKEN");
}

TEST_CASE("SHA-1 and SHA-256 give the standard's examples") {
  const std::string two_blocks = "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq";
  const std::string million(1'000'000, 'a');
  CHECK(hash(Sha::Kind::sha1, "abc") == "a9993e364706816aba3e25717850c26c9cd0d89d");
  CHECK(hash(Sha::Kind::sha256, "abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  CHECK(hash(Sha::Kind::sha1, two_blocks) == "84983e441c3bd26ebaae4aa1f95129e5e54670f1");
  CHECK(hash(Sha::Kind::sha256, two_blocks) == "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
  CHECK(hash(Sha::Kind::sha1, million) == "34aa973cd4c4daa4f61eeb2bdbad27316534016f");
  CHECK(hash(Sha::Kind::sha256, million) == "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
}

TEST_CASE_FIXTURE(Hub, "a small file is checked against Git's hash, and a storage's own etag is not taken for a hash") {
  hub_answers([files = state, url = storage.url()](const Request& request) {
    const bool damaged = request.method == "GET" && request.target == "/api/vocab.txt";
    return damaged ? reply(request, 200, "", "[ANK]\n") : files.from_hub(request, url);
  });
  CHECK_ERROR(fetch(), "vocab.txt arrived damaged");
  change([&] {
    state.storage_override = [](const Request& request) {
      return reply(request, 200, "ETag: " + std::string(64, 'f') + "\r\n", "the weights");
    };
  });
  hub_answers([files = HubState(), url = storage.url()](const Request& request) {
    if (!request.target.ends_with("/model.safetensors")) return files.from_hub(request, url);
    return reply(request, 302, "X-Repo-Commit: " + files.commit + "\r\nLocation: " + url + "/weights\r\n");
  });
  CHECK(read_file(fetch() / "model.safetensors") == "the weights");
}

TEST_CASE_FIXTURE(Hub, "a 404 is remembered only if the hub itself says that there is no such file") {
  hub_answers([files = state, url = storage.url()](const Request& request) {
    return request.target.ends_with("/tokenizer_config.json") ? reply(request, 404, "") : files.from_hub(request, url);
  });
  fetch();
  CHECK_FALSE(fs::exists(cache / ".no_exist" / state.commit / "tokenizer_config.json"));
  lose_network();
  CHECK_ERROR(fetch(), "lacks tokenizer_config.json");
}

TEST_CASE_FIXTURE(Hub, "an adapter is fetched with the weights beside it, or with the base model that it names") {
  const std::string base_commit = state.commit;
  const fs::path base = fetch();
  change([&] {
    state.commit = std::string(40, 'b');
    state.files["adapter_config.json"] =
        R"({"base_model_name_or_path": "old/name", "revision": ")" + base_commit + "\"}";
    state.files["adapter_model.safetensors"] = "the adapter";
  });
  const fs::path both = fetch();
  CHECK(read_file(both / "adapter_model.safetensors") == "the adapter");
  CHECK(halfstep::detail::locate_model(both).weights == both);

  HubState adapter = state;
  adapter.commit = std::string(40, 'c');
  std::erase_if(adapter.files, [](const auto& file) { return !file.first.starts_with("adapter"); });
  hub_answers([adapter, url = storage.url(), base_commit](const Request& request) {
    const bool of_base = request.target.find(base_commit) != std::string::npos ||
                         (request.target.starts_with("/api/") && !adapter.files.contains(HubState::file_of(request)));
    return of_base ? HubState().from_hub(request, url) : adapter.from_hub(request, url);
  });
  const fs::path alone = fetch();
  lose_network();
  CHECK(fetch() == alone);
  const auto places = halfstep::detail::locate_model(alone);
  CHECK(places.adapter == alone);
  CHECK(places.weights == cache.parent_path() / "models--old--name/snapshots" / base.filename());
  CHECK(read_file(places.weights / "model.safetensors") == "the weights");
}

}  // namespace
