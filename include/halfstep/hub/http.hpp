#pragma once

#include <halfstep/hub/network_error.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>

#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace halfstep::detail {

/// The value of the first of these variables that is set and not empty.
inline std::string environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): the library never changes a variable
    if (value != nullptr && *value != '\0') return value;
  }
  return {};
}

inline std::string percent_encode(const std::string& text) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.c_str(), static_cast<int>(text.size())), curl_free);
  if (!encoded) fail("libcurl is out of memory");
  return encoded.get();
}

/// "scheme://host:port": who may see a token. Messages use it too, since a full URL can hold a password or signature.
inline std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (!parsed || curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return ascii_lowercase(text != nullptr ? text : "");
  };
  const std::string port = part(CURLUPART_PORT);
  return part(CURLUPART_SCHEME) + "://" + part(CURLUPART_HOST) + (port.empty() ? "" : ":" + port);
}

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< Names are in lower case.
  std::string redirect;                        ///< An absolute URL, or empty.

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? std::string() : found->second;
  }
};

struct HttpRequest {
  std::string url;
  std::string token{};
  double timeout = 10;           ///< Seconds without progress.
  std::uint64_t first_byte = 0;  ///< A server may ignore this, and send all.
  /// Gets the body of a 200 or 206 response, piece by piece. Without it the request is a HEAD.
  std::function<void(const HttpResponse&, std::string_view)> body{};
};

/// Sends one request at a time over connections that it keeps open. It follows no redirects: the hub puts what we need
/// in their headers.
class HttpClient {
 public:
  HttpClient() : curl_(create(), curl_easy_cleanup) {}

  /// Throws `NetworkError` unless a whole response arrives, whatever its status.
  HttpResponse send(const HttpRequest& request) {
    Transfer transfer{curl_.get(), &request, {}, {}};
    // Sizes are checked against Content-Length, so the body must not be compressed.
    const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
        curl_slist_append(nullptr, "Accept-Encoding: identity"), curl_slist_free_all);
    if (!headers) fail("libcurl is out of memory");
    if (!request.token.empty()) curl_slist_append(headers.get(), ("Authorization: Bearer " + request.token).c_str());
    std::string reason(CURL_ERROR_SIZE, '\0');
    // Users set huge timeouts to mean "never", and libcurl rejects or wraps those.
    const auto timeout = static_cast<long>(std::ceil(std::clamp(request.timeout, 1.0, 32000.0)));

    set(CURLOPT_URL, request.url.c_str());
    set(CURLOPT_NOBODY, request.body ? 0L : 1L);
    set(CURLOPT_HTTPHEADER, headers.get());
    set(CURLOPT_USERAGENT, "halfstep");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_CONNECTTIMEOUT, timeout);
    set(CURLOPT_TIMEOUT, request.body ? 0L : timeout);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, timeout);
    set(CURLOPT_ERRORBUFFER, reason.data());
    set(CURLOPT_HEADERFUNCTION, &on_header);
    set(CURLOPT_HEADERDATA, &transfer);
    set(CURLOPT_WRITEFUNCTION, &on_body);
    set(CURLOPT_WRITEDATA, &transfer);
    if (request.first_byte > 0) set(CURLOPT_RANGE, (std::to_string(request.first_byte) + "-").c_str());
    apply_environment(request.url);

    const CURLcode result = curl_easy_perform(curl_.get());
    const char* redirect = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &transfer.response.status);
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &redirect);
    if (redirect != nullptr) transfer.response.redirect = redirect;
    note_connection();
    curl_easy_reset(curl_.get());  // Drops the pointers to our locals, but keeps the connections.

    if (transfer.error) std::rethrow_exception(transfer.error);
    if (result != CURLE_OK) {
      reason.resize(reason.find('\0'));
      throw NetworkError(origin_of(request.url) + ": " + (reason.empty() ? curl_easy_strerror(result) : reason));
    }
    return transfer.response;
  }

  /// Whether any request has got as far as a server.
  bool has_connected() const { return has_connected_; }

 private:
  struct Transfer {
    CURL* curl;
    const HttpRequest* request;
    HttpResponse response;
    std::exception_ptr error;

    /// Exceptions must not unwind through libcurl. Returning 0 stops the transfer.
    template <class Action>
    std::size_t guard(std::size_t size, Action action) noexcept {
      try {
        action();
        return size;
      } catch (...) {
        error = std::current_exception();
        return 0;
      }
    }
  };

  static CURL* create() {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
    if (curl == nullptr) fail("libcurl did not start");
    return curl;
  }

  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode result = curl_easy_setopt(curl_.get(), option, value);
    if (result != CURLE_OK) fail("libcurl refused option ", option, ": ", curl_easy_strerror(result));
  }

  void note_connection() {
    long sent_bytes = 0;
    long tunnel_status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_REQUEST_SIZE, &sent_bytes);
    curl_easy_getinfo(curl_.get(), CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    if (sent_bytes > 0 && tunnel_status < 300) has_connected_ = true;
  }

  /// The variables that Python's clients read and libcurl does not. It reads the other proxy variables itself.
  void apply_environment(const std::string& url) {
    const std::string bundle = environment({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
    if (!bundle.empty()) set(CURLOPT_CAINFO, bundle.c_str());
    const std::string folder = environment({"SSL_CERT_DIR"});
    // Only some TLS back ends take a folder, and the others have their own store.
    if (!folder.empty()) curl_easy_setopt(curl_.get(), CURLOPT_CAPATH, folder.c_str());
    const std::string proxy = environment({"http_proxy", "HTTP_PROXY"});
    if (!proxy.empty() && url.starts_with("http://")) set(CURLOPT_PROXY, proxy.c_str());
  }

  static std::size_t on_header(char* data, std::size_t /*one*/, std::size_t size, void* pointer) {
    auto& transfer = *static_cast<Transfer*>(pointer);
    const std::string_view line(data, size);
    return transfer.guard(size, [&] {
      const auto colon = line.find(':');
      if (colon == std::string_view::npos) return;
      transfer.response.headers[ascii_lowercase(line.substr(0, colon))] = trim(line.substr(colon + 1));
    });
  }

  static std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* pointer) {
    auto& transfer = *static_cast<Transfer*>(pointer);
    const std::string_view bytes(data, size);
    return transfer.guard(size, [&] {
      curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
      const bool has_contents = transfer.response.status == 200 || transfer.response.status == 206;
      if (has_contents && transfer.request->body) transfer.request->body(transfer.response, bytes);
    });
  }

  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_;
  bool has_connected_ = false;
};

}  // namespace halfstep::detail
