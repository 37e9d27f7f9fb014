#include <doctest/doctest.h>
#include <halfstep/tasks.hpp>
#include <halfstep/text.hpp>
#include <halfstep/vision.hpp>
#include <hub/mock_hub.hpp>

#include <pwd.h>

#include <filesystem>
#include <map>
#include <string>
#include <utility>

namespace {

namespace fs = std::filesystem;
using halfstep::NetworkError;
using namespace halfstep::test;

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
