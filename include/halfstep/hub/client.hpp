#pragma once

#include <halfstep/hub/cache.hpp>
#include <halfstep/hub/http.hpp>
#include <halfstep/hub/settings.hpp>
#include <halfstep/hub/sha.hpp>
#include <halfstep/io/file.hpp>
#include <halfstep/tensor/error.hpp>

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// The characters of model names and etags, which are safe in paths and URLs alike.
inline bool is_hub_word(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text.front() != '.' && percent_encode(text) == text;
}

struct RemoteFile {
  std::string commit;
  std::string etag;
  std::uint64_t size = 0;
  bool etag_is_the_hubs = true;  ///< The storage that the hub redirects to has etags of its own making.
};

/// What the hub says about a file.
struct FileAnswer {
  std::optional<RemoteFile> file;
  /// Without a file: whether the hub itself says that there is none. Any proxy or mirror may answer 404.
  bool known_absent = false;
};

/// Compares a file's bytes with its etag, if that is a hash: Git's for a small file, and SHA-256 for a large one.
class EtagCheck {
 public:
  explicit EtagCheck(const RemoteFile& remote) : etag_(remote.etag) {
    if (!remote.etag_is_the_hubs || etag_.find_first_not_of("0123456789abcdef") != std::string::npos) return;
    if (etag_.size() == 64) hashes_.emplace_back(Sha::Kind::sha256);
    if (etag_.size() == 40) {
      hashes_.emplace_back(Sha::Kind::sha1).add("blob " + std::to_string(remote.size) + '\0');
      hashes_.emplace_back(Sha::Kind::sha1);  // A mirror may hash the bare contents.
    }
  }

  void add(std::string_view bytes) {
    for (Sha& hash : hashes_) hash.add(bytes);
  }

  bool passes() const {
    return hashes_.empty() ||
           std::any_of(hashes_.begin(), hashes_.end(), [&](const Sha& hash) { return hash.hex() == etag_; });
  }

 private:
  std::string etag_;
  std::vector<Sha> hashes_;
};

/// Asks the hub about the files of one model, and downloads them.
class HubClient {
 public:
  explicit HubClient(std::string model) : model_(std::move(model)) {}

  FileAnswer describe(const std::string& revision, const std::string& file) {
    HttpRequest request{url(revision, file), {}, describe_timeout_, {}};
    std::string commit;
    std::string etag;
    for (int hops = 0;; ++hops) {
      const HttpResponse response = send(request);
      if (response.status == 404 && response.header("x-error-code") != "RepoNotFound" &&
          response.header("x-error-code") != "RevisionNotFound") {
        return {.file = std::nullopt, .known_absent = response.header("x-error-code") == "EntryNotFound"};
      }
      if (response.redirect.empty()) check_status(response, revision, file);
      if (commit.empty()) commit = response.header("x-repo-commit");
      // A large file is described by the redirect to its storage, whose own etag is another one.
      if (etag.empty()) etag = response.header("x-linked-etag");
      std::string size = response.header("x-linked-size");
      if (response.redirect.empty()) {
        const bool from_hub = !etag.empty() || origin_of(request.url) == origin_;
        if (etag.empty()) etag = response.header("etag");
        if (size.empty()) size = response.header("content-length");
        RemoteFile remote = validate(file, commit, etag, size);
        remote.etag_is_the_hubs = from_hub;
        return {remote};
      }
      if (!commit.empty() && !etag.empty() && !size.empty()) return {validate(file, commit, etag, size)};
      follow(request, response, hops);
    }
  }

  /// `destination` appears only if what arrived has the announced size and hash.
  void download(const std::string& file, const RemoteFile& remote, const std::filesystem::path& destination) {
    AtomicFile output(destination);
    EtagCheck check(remote);
    std::uint64_t received = 0;
    const auto wrong_size = [&](const std::string& amount) {
      return NetworkError(file + " should have " + std::to_string(remote.size) + " bytes, but " + amount + " arrived");
    };
    const auto store = [&](std::string_view bytes) {
      received += bytes.size();
      if (received > remote.size) throw wrong_size("more");
      check.add(bytes);
      output.write(bytes);
    };
    HttpRequest request{url(remote.commit, file), {}, download_timeout_, store};
    HttpResponse response = send(request);
    for (int hops = 0; !response.redirect.empty(); ++hops) {
      follow(request, response, hops);
      response = send(request);
    }
    check_status(response, remote.commit, file);
    if (received != remote.size) throw wrong_size(std::to_string(received));
    if (!check.passes()) throw NetworkError(file + " arrived damaged: it does not have the hash " + remote.etag);
    output.commit();
  }

  const std::string& origin() const { return origin_; }

 private:
  std::string url(const std::string& revision, const std::string& file) const {
    return endpoint_ + "/" + model_ + "/resolve/" + percent_encode(revision) + "/" + percent_encode(file);
  }

  HttpResponse send(HttpRequest& request) {
    request.token = origin_of(request.url) == origin_ ? token_ : std::string();
    return http_.send(request);
  }

  void follow(HttpRequest& request, const HttpResponse& response, int hops) const {
    if (hops >= 10) throw NetworkError(origin_ + " redirects without end");
    const std::string target = origin_of(response.redirect);
    const bool was_plain = origin_of(request.url).starts_with("http://");
    if (!target.starts_with("https://") && !(was_plain && target.starts_with("http://"))) {
      fail("cannot fetch ", model_, ": ", origin_, " redirects to an address that is not HTTPS");
    }
    request.url = response.redirect;
  }

  void check_status(const HttpResponse& response, const std::string& revision, const std::string& file) const {
    if (response.status == 200) return;
    const std::string code = response.header("x-error-code");
    const std::string answer = origin_ + " answered HTTP " + std::to_string(response.status) + " for " + file;
    if (code == "RevisionNotFound") fail("the model ", model_, " has no revision \"", revision, "\" (", answer, ")");
    if (code == "GatedRepo") {
      fail("the model ", model_, " is gated: accept its terms on its page and set HF_TOKEN (", answer, ")");
    }
    // The hub answers 401 for a model that does not exist, so as not to give away the names of private ones.
    if (response.status == 401 || response.status == 403 || response.status == 404) {
      fail(model_, " is neither a folder nor a model that the hub lets us read: check the name, and HF_TOKEN if the ",
           "model is private (", answer, ")");
    }
    throw NetworkError(answer);
  }

  /// The commit and the etag become paths, so nothing but a plain word will do.
  RemoteFile validate(const std::string& file, const std::string& commit, std::string_view etag,
                      std::string_view size) const {
    if (commit.empty() || etag.empty() || size.empty()) {
      throw NetworkError(origin_ + " does not answer as a model hub: it gave no commit, etag or size for " + file);
    }
    if (etag.starts_with("W/")) etag.remove_prefix(2);
    if (etag.size() >= 2 && etag.front() == '"' && etag.back() == '"') etag = etag.substr(1, etag.size() - 2);
    const auto refuse = [&](const char* what, std::string_view value) {
      fail(origin_, " sent the invalid ", what, " \"", value, "\" for ", file, " of ", model_);
    };
    RemoteFile remote{commit, std::string(etag)};
    if (!is_commit_hash(commit)) refuse("commit", commit);
    if (!is_hub_word(etag)) refuse("etag", etag);
    const auto parsed = std::from_chars(size.data(), size.data() + size.size(), remote.size);
    if (parsed.ec != std::errc() || parsed.ptr != size.data() + size.size()) refuse("size", size);
    return remote;
  }

  std::string model_;
  HttpClient http_;
  std::string endpoint_ = hub_endpoint();
  std::string origin_ = origin_of(endpoint_);
  std::string token_ = hub_token();
  double describe_timeout_ = hub_timeout("HF_HUB_ETAG_TIMEOUT");
  double download_timeout_ = hub_timeout("HF_HUB_DOWNLOAD_TIMEOUT");
};

}  // namespace halfstep::detail
