#include <doctest/doctest.h>
#include <halfstep/hub/hub.hpp>
#include <halfstep/hub/remote_file.hpp>
#include <halfstep/hub/settings.hpp>
#include <halfstep/tasks.hpp>
#include <halfstep/text.hpp>
#include <halfstep/vision.hpp>
#include <hub/mock_server.hpp>
#include <support/files.hpp>

#include <pwd.h>

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

namespace fs = std::filesystem;
using halfstep::fetch_model;
using halfstep::NetworkError;
using halfstep::ServerError;
using namespace halfstep::test;

using Seconds = std::vector<unsigned>;

std::string hash(const EVP_MD* algorithm, const std::string& bytes) {
  halfstep::detail::Digest digest(algorithm);
  digest.add(bytes);
  return digest.finish();
}

/// Answers a request for the rest of a file as storage does, but hangs up after `most` bytes.
std::string part_of(const std::string& contents, const Request& request, std::size_t most) {
  const std::string key = "Range: bytes=";
  const std::size_t at = request.text.find(key);
  const std::size_t first = at == std::string::npos ? 0 : std::stoul(request.text.substr(at + key.size()));
  const std::string range =
      halfstep::detail::message("Content-Range: bytes ", first, "-", contents.size() - 1, "/", contents.size(), "\r\n");
  const std::string whole = reply(request, first > 0 ? 206 : 200, first > 0 ? range : "", contents.substr(first));
  return whole.substr(0, whole.find("\r\n\r\n") + 4 + most);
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
  fs::path cache = home / ".cache/huggingface/hub/models--owner--model";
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

  fs::path fetch(const std::string& name = "owner/model", const std::string& revision = "main") {
    log.clear();
    waits.clear();
    return halfstep::detail::fetch_with({.sleep = [this](unsigned seconds) { waits.push_back(seconds); }}, name,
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
  SUBCASE("the hub is down") {
    hub_answers(503, "");
    reason = "busy or failing";
  }
  SUBCASE("a login page answers") { hub_answers(200, ""); }
  SUBCASE("endless redirects") { hub_answers(307, "Location: /again\r\n"); }
  SUBCASE("HF_HUB_OFFLINE") { environment.set(reason = "HF_HUB_OFFLINE", "1"); }
  SUBCASE("TRANSFORMERS_OFFLINE") { environment.set(reason = "TRANSFORMERS_OFFLINE", "True"); }
  const auto requests = hub.count("");
  CHECK(fetch() == folder);
  CHECK(logged("using the cached copy of owner/model"));
  CHECK(logged(reason));
  CHECK(waits.empty());
  CHECK((hub.count("") == requests) == reason.ends_with("OFFLINE"));
  CHECK_THROWS_AS(fetch("owner/other"), NetworkError);
  for (const char* file : {"tokenizer_config.json", "vocab.txt", "model.safetensors", "config.json"}) {
    fs::remove(fs::canonical(folder / file));
    CHECK_ERROR(fetch(), "owner/model", reason, std::string("lacks ") + file);
  }
}

TEST_CASE_FIXTURE(Hub,
                  "an expired token or a withdrawn model leaves a whole cache usable, but a wrong revision does not") {
  const fs::path folder = fetch();
  for (const auto& [status, code] : {std::pair(401, ""), {401, "RepoNotFound"}, {403, "GatedRepo"}, {404, ""}}) {
    hub_answers(status, std::string("X-Error-Code: ") + code + "\r\n");
    CHECK(fetch() == folder);
    CHECK(logged("because the hub refuses it"));
  }
  hub_answers(404, "X-Error-Code: RevisionNotFound\r\n");
  CHECK_ERROR(fetch(), "no revision");
  hub_answers(401, "");
  fs::remove(folder / "model.safetensors");
  CHECK_ERROR(fetch(), "HF_TOKEN", "401");
  CHECK(waits.empty());
}

TEST_CASE_FIXTURE(Hub, "any request that meets a busy hub or a dropped connection is tried again") {
  for (const int status : {0, 408, 429, 500, 502, 503, 504}) {
    fs::remove_all(cache);
    hub_answers(
        [files = state, url = storage.url(), status, failed = std::set<std::string>()](const Request& request) mutable {
          if (!failed.insert(request.method + request.target).second) return files.from_hub(request, url);
          return status == 0 ? std::string() : reply(request, status, "");
        });
    CHECK(read_file(fetch() / "model.safetensors") == "the weights");
    CHECK(logged("trying again in 1 s"));
  }
}

TEST_CASE_FIXTURE(Hub, "the waits are those of huggingface_hub, and a hub that stays busy is not a missing network") {
  const auto waits_for = [&](int status, const std::string& headers) {
    hub_answers(status, headers);
    CHECK_THROWS_AS(fetch(), ServerError);
    return waits;
  };
  CHECK(waits_for(503, "") == Seconds{1, 2, 4, 8, 8});
  CHECK(waits_for(503, "Retry-After: 30\r\n") == Seconds(5, 31));
  CHECK(waits_for(503, "Retry-After: Wed, 21 Oct 2015 07:28:00 GMT\r\n") == Seconds{1, 2, 4, 8, 8});
  CHECK(waits_for(429, "RateLimit: \"resolvers\"; r=0; t=55\r\nRetry-After: 2\r\n") == Seconds(5, 56));
  CHECK(waits_for(429, "RateLimit: \"resolvers\";r=7;t=55\r\n") == Seconds{1, 2, 4, 8, 8});
  CHECK(waits_for(501, "").empty());
  CHECK(waits_for(429, "Retry-After: 86400\r\n").empty());
  CHECK_ERROR(fetch(), "busy", "HTTP 429", "86400 s");
}

TEST_CASE_FIXTURE(Hub, "a hub that cannot be connected to is not waited for") {
  environment.set("HF_ENDPOINT", MockServer({}).url());  // It has closed by the time of the fetch.
  CHECK_ERROR(fetch(), "out of reach");
  CHECK(waits.empty());
}

TEST_CASE_FIXTURE(Hub, "a broken download goes on from where it was, for as long as it gets on") {
  change([&] { state.storage_override = [](const Request& request) { return part_of("the weights", request, 1); }; });
  CHECK(read_file(fetch() / "model.safetensors") == "the weights");
  CHECK(storage.count("GET ") == 11);
  CHECK(storage.count("Range: bytes=10-\r\n") == 1);
  CHECK(waits == Seconds(10, 1));
}

TEST_CASE_FIXTURE(Hub, "the next fetch goes on with a download that failed, if its bytes are sound") {
  const fs::path partial = cache / "blobs" / (HubState::etag("the weights") + ".incomplete");
  change([&] { state.storage_override = [](const Request& request) { return reply(request, 200, "", "the we"); }; });
  CHECK_ERROR(fetch(), "ends after 6 of its 11 bytes");
  CHECK(read_file(partial) == "the we");
  const std::size_t before = storage.count("GET ");
  std::size_t requests = 1;
  MockServer::Handler answer = [](const Request& request) {
    return request.text.find("Range: bytes=6-") == std::string::npos ? "" : part_of("the weights", request, 99);
  };
  SUBCASE("the rest is sent") {}
  SUBCASE("the server ignores the range") { answer = nullptr; }
  SUBCASE("the bytes are wrong") {
    write_file(partial, "the wr");
    answer = [](const Request& request) { return part_of("the weights", request, 99); };
    requests = 2;
  }
  SUBCASE("the server refuses the range") {
    answer = [](const Request& request) {
      return reply(request, request.text.find("Range:") == std::string::npos ? 200 : 416, "", "the weights");
    };
    requests = 2;
  }
  change([&] { state.storage_override = answer; });
  CHECK(read_file(fetch() / "model.safetensors") == "the weights");
  CHECK(logged("of which 6 bytes are there already"));
  CHECK(storage.count("GET ") == before + requests);
  CHECK_FALSE(fs::exists(partial));
}

TEST_CASE_FIXTURE(Hub, "a damaged download is never kept") {
  MockServer::Handler broken;
  SUBCASE("long") {
    broken = [](const Request& request) { return reply(request, 200, "", "the weights and more"); };
  }
  SUBCASE("other bytes") {
    broken = [](const Request& request) { return reply(request, 200, "", "the wrights"); };
  }
  SUBCASE("another part") {
    broken = [](const Request& request) { return reply(request, 206, "Content-Range: bytes 4-10/11\r\n", "weights"); };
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

TEST_CASE_FIXTURE(Hub, "the folders' variables are expanded as Python does it") {
  environment.set("SCRATCH", home / "a b");
  environment.set("UNSET", std::nullopt);
  const auto cache_for = [&](const std::string& value) {
    environment.set("HF_HOME", value);
    return fetch().parent_path().parent_path().parent_path();
  };
  CHECK(cache_for("$SCRATCH/hf") == home / "a b/hf/hub");
  CHECK(cache_for("${SCRATCH}c/*") == home / "a bc/*/hub");
  CHECK(cache_for("~/$UNSET/${UNSET}/${SCRATCH/$") == home / "$UNSET/${UNSET}/${SCRATCH/$/hub");
  write_file(home / "a b/secret", "from-file");
  environment.set("HF_TOKEN_PATH", "$SCRATCH/secret");
  fetch();
  CHECK(hub.count("Bearer from-file") > 0);
  CHECK(halfstep::detail::expand_user("~root/hf") == getpwnam("root")->pw_dir + std::string("/hf"));
  CHECK(halfstep::detail::expand_user("~no one/hf") == "~no one/hf");
}

TEST_CASE_FIXTURE(Hub, "further files may lie in subfolders, and a cached model counts only once they are settled") {
  change([&] { state.files["1_Pooling/config.json"] = "the pooling"; });
  const halfstep::detail::FetchHooks hooks{.further_files = {"1_Pooling/config.json", "2_Dense/config.json"}};
  const auto with_further = [&] { return halfstep::detail::fetch_with(hooks, "owner/model", {}); };
  fetch();
  environment.set("HF_HUB_OFFLINE", "1");
  CHECK_ERROR(with_further(), "lacks 1_Pooling/config.json");
  environment.set("HF_HUB_OFFLINE", "0");
  with_further();
  environment.set("HF_HUB_OFFLINE", "1");
  CHECK(halfstep::detail::read_file(with_further() / "1_Pooling/config.json") == "the pooling");
}

TEST_CASE_FIXTURE(Hub, "a model that cannot be loaded is refused before its weights are downloaded") {
  const auto publish = [&](const std::map<std::string, std::string>& files) {
    fs::remove_all(cache);
    change([&] {
      state.files = files;
      state.files.insert({{"model.safetensors", "the weights"}, {"vocab.txt", "[UNK]\n[CLS]\n[SEP]\n"}});
    });
  };
  const auto text = [] { return halfstep::fetch_text_model("owner/model"); };
  const auto images = [] { return halfstep::fetch_image_model("owner/model"); };
  publish({{"config.json", R"({"model_type": "gpt2"})"}});
  CHECK_ERROR(text(), "config.json", "'gpt2' is not supported");
  CHECK_ERROR(images(), "'gpt2' is not supported for images");
  publish({{"config.json", R"({"architecture": "vit_base_patch16_224"})"}});
  CHECK_ERROR(images(), "'vit_base_patch16_224' is not supported");
  publish({{"config.json", R"({"model_type": "dinov2", "num_channels": 1})"}});
  CHECK_ERROR(images(), "num_channels");
  publish({{"config.json", R"({"model_type": "bert", "position_embedding_type": "relative_key"})"}});
  CHECK_ERROR(text(), "\"relative_key\" is not supported");
  CHECK(hub.count("") == hub.count("/config.json "));

  publish({{"config.json", R"({"model_type": "bert"})"},
           {"tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})"}});
  CHECK_ERROR(text(), "BertJapaneseTokenizer");
  publish({{"config.json", R"({"model_type": "resnet", "num_channels": 3})"},
           {"preprocessor_config.json", R"({"image_processor_type": "DetrImageProcessor"})"}});
  CHECK_ERROR(images(), "'DetrImageProcessor' is not supported");
  publish({{"adapter_config.json", R"({"peft_type": "IA3"})"}, {"adapter_model.safetensors", "the adapter"}});
  CHECK_ERROR(text(), "only LORA");
  publish({{"config.json", R"({"model_type": "gpt2"})"}});
  write_file(home / "adapter/adapter_config.json", R"({"base_model_name_or_path": "owner/model"})");
  CHECK_ERROR(halfstep::fetch_text_model(home / "adapter"), "base_model_name_or_path", "'gpt2'");
  CHECK(storage.count("") == 0);

  publish({{"config.json", R"({"model_type": "bert"})"}});
  CHECK(read_file(text() / "model.safetensors") == "the weights");
}

TEST_CASE_FIXTURE(Hub, "the command that converts a model is for its kind and its revision") {
  change([&] { state.files = {{"config.json", R"({"architecture": "resnet18"})"}}; });
  CHECK_ERROR(fetch("owner/model", "refs/pr/1"), "snapshot_download", "'owner/model' 'refs/pr/1'");
}

TEST_CASE_FIXTURE(Hub, "a task opens the revision that its options name") {
  CHECK_ERROR(halfstep::TextClassification::open("owner/model", {.revision = "v9"}), "no revision \"v9\"");
  CHECK_ERROR(halfstep::QuestionAnswering::open("owner/model", {.revision = "v9"}), "no revision \"v9\"");
  CHECK_ERROR(halfstep::ImageClassification::open("owner/model", {.revision = "v9"}), "no revision \"v9\"");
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
  fetch();
  std::promise<void> release;
  hub_answers([released = release.get_future().share()](const Request&) {
    released.wait_for(std::chrono::seconds(20));
    return std::string();
  });
  environment.set("HF_HUB_ETAG_TIMEOUT", "1");
  fetch();
  CHECK(logged("out of reach"));
  CHECK(logged("timed out"));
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

TEST_CASE("the mock's etags are the hashes that git hash-object and sha256sum give") {
  CHECK(HubState::etag("{}") == "9e26dfeeb6e641a33dae4961196235bdb965b21b");
  CHECK(HubState::etag("abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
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
