#pragma once

#include <halfstep/hub/cache.hpp>
#include <halfstep/hub/http.hpp>
#include <halfstep/hub/partial_blob.hpp>
#include <halfstep/hub/retries.hpp>
#include <halfstep/hub/settings.hpp>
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
  constexpr std::string_view allowed = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";
  return !text.empty() && text.size() <= 128 && text.front() != '.' &&
         text.find_first_not_of(allowed) == std::string_view::npos;
}

/// The hub does not give us a model. A whole copy in the cache is still good: a token may have expired.
class HubRefusal : public Error {
 public:
  using Error::Error;
};

/// What the hub says about a file.
struct FileAnswer {
  std::optional<RemoteFile> file;
  /// Without a file: whether the hub itself says that there is none. Any proxy or mirror may answer 404.
  bool known_absent = false;
};

/// Asks the hub about the files of one model, and downloads them.
class HubClient {
 public:
  HubClient(std::string model, Retries::Wait wait) : model_(std::move(model)), wait_(std::move(wait)) {}

  FileAnswer describe(const std::string& revision, const std::string& file, int allowed_retries = Retries::usual) {
    for (Retries retries(allowed_retries, wait_);;) {
      try {
        return describe_once(revision, file);
      } catch (const Setback& setback) {
        retries.after(setback);
      }
    }
  }

  /// Goes on from the bytes that are there. The blob appears only if it has the announced size and hash.
  void download(const std::string& file, const RemoteFile& remote, PartialBlob& blob) {
    std::uint64_t furthest = blob.size();
    int damaged_copies = 0;
    for (Retries retries(Retries::usual, wait_);;) {
      try {
        receive_rest(file, remote, blob);
        if (blob.commit()) return;
        throw Damage{"it does not have the hash " + remote.etag};
      } catch (const Damage& damage) {
        blob.start_anew();
        furthest = 0;
        const std::string text = file + " arrived damaged: " + damage.sign;
        if (++damaged_copies == 3) throw ServerError(text);
        retries.after({Setback::Cause::server, text});
      } catch (const Setback& setback) {
        if (blob.size() > furthest) retries.renew();
        furthest = blob.size();
        retries.after(setback);
      }
    }
  }

  const std::string& origin() const { return origin_; }

 private:
  /// What has arrived is of no use.
  struct Damage {
    std::string sign;
  };

  FileAnswer describe_once(const std::string& revision, const std::string& file) {
    HttpRequest request{.url = url(revision, file), .timeout = describe_timeout_};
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

  void receive_rest(const std::string& file, const RemoteFile& remote, PartialBlob& blob) {
    if (blob.size() == remote.size) return;
    std::optional<std::uint64_t> position;  // In the file, of the next byte to arrive.
    const auto store = [&](const HttpResponse& response, std::string_view bytes) {
      if (!position)
        position = response.status == 200 ? 0 : number_after<std::uint64_t>("bytes ", response.header("content-range"));
      if (!position || *position > blob.size()) throw Damage{"another part was sent than the one asked for"};
      const std::uint64_t known = std::min<std::uint64_t>(blob.size() - *position, bytes.size());
      *position += bytes.size();
      if (*position > remote.size) throw Damage{message("it has more than the announced ", remote.size, " bytes")};
      blob.add(bytes.substr(known));
    };
    HttpRequest request{
        .url = url(remote.commit, file), .timeout = download_timeout_, .first_byte = blob.size(), .body = store};
    HttpResponse response = send(request);
    for (int hops = 0; !response.redirect.empty(); ++hops) {
      follow(request, response, hops);
      response = send(request);
    }
    if (response.status == 416) throw Damage{"the server cannot send the rest"};
    if (response.status != 206) check_status(response, remote.commit, file);
    if (blob.size() < remote.size)
      throw Setback(Setback::Cause::server,
                    message(file, " ends after ", blob.size(), " of its ", remote.size, " bytes"));
  }

  std::string url(const std::string& revision, const std::string& file) const {
    std::string address = endpoint_ + "/" + model_ + "/resolve/" + percent_encode(revision);
    for (const std::filesystem::path& part : std::filesystem::path(file)) address += "/" + percent_encode(part);
    return address;
  }

  HttpResponse send(HttpRequest& request) {
    request.token = origin_of(request.url) == origin_ ? token_ : std::string();
    try {
      return http_.send(request);
    } catch (const NetworkError& error) {
      // A machine without a network should learn so at once.
      if (!http_.has_connected()) throw;
      throw Setback(Setback::Cause::network, error.what());
    }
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
    if (is_temporary_status(response.status)) throw Setback(Setback::Cause::server, answer, asked_wait(response));
    if (code == "GatedRepo") {
      throw HubRefusal(
          message("the model ", model_, " is gated: accept its terms on its page and set HF_TOKEN (", answer, ")"));
    }
    // The hub answers 401 for a model that does not exist, so as not to give away the names of private ones.
    if (response.status == 401 || response.status == 403 || response.status == 404) {
      throw HubRefusal(message(model_, " is neither a folder nor a model that the hub lets us read: check the name, ",
                               "and that HF_TOKEN is valid if you have one (", answer, ")"));
    }
    throw ServerError(answer);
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
  Retries::Wait wait_;
  HttpClient http_;
  std::string endpoint_ = hub_endpoint();
  std::string origin_ = origin_of(endpoint_);
  std::string token_ = hub_token();
  double describe_timeout_ = hub_timeout("HF_HUB_ETAG_TIMEOUT");
  double download_timeout_ = hub_timeout("HF_HUB_DOWNLOAD_TIMEOUT");
};

}  // namespace halfstep::detail
