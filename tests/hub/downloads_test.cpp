#include <doctest/doctest.h>
#include <halfstep/files.hpp>
#include <hub/mock_hub.hpp>

#include <chrono>
#include <filesystem>
#include <future>
#include <set>
#include <string>

namespace {

namespace fs = std::filesystem;
using halfstep::fetch_model;
using halfstep::NetworkError;
using halfstep::ServerError;
using namespace halfstep::test;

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

}  // namespace
