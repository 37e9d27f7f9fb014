#pragma once

// When to try a request again, and after how long: the rules of huggingface_hub's http_backoff.

#include <halfstep/hub/http.hpp>

#include <algorithm>
#include <charconv>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace halfstep::detail {

/// A failure that the next attempt may not have.
class Setback : public Error {
 public:
  enum class Cause { network, server };

  Setback(Cause own_cause, const std::string& text, std::optional<unsigned> own_asked_wait = {})
      : Error(text), cause(own_cause), asked_wait(own_asked_wait) {}

  Cause cause;
  std::optional<unsigned> asked_wait;  ///< In seconds.
};

inline bool is_temporary_status(long status) {
  return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
}

/// The number that follows `key` in a header's value.
template <class Number>
std::optional<Number> number_after(std::string_view key, std::string_view text) {
  const auto at = text.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  Number number = 0;
  const auto parsed = std::from_chars(text.data() + at + key.size(), text.data() + text.size(), number);
  return parsed.ec == std::errc() ? std::optional(number) : std::nullopt;
}

/// From the hub's `RateLimit: "resolvers";r=0;t=55`, which has the requests that remain and the seconds until there are
/// more, or else from `Retry-After`.
inline std::optional<unsigned> asked_wait(const HttpResponse& response) {
  std::string limit = response.header("ratelimit");
  std::erase(limit, ' ');
  if (response.status == 429 && number_after<unsigned>(";r=", limit) == 0U) return number_after<unsigned>(";t=", limit);
  return number_after<unsigned>("", response.header("retry-after"));
}

/// Waits between the attempts at one request.
class Retries {
 public:
  static constexpr int usual = 5;
  /// The hub's limits are for five minutes. A mirror that asks for far more is as good as down.
  static constexpr unsigned longest_wait = 600;

  using Wait = std::function<void(const std::string& reason, unsigned seconds)>;

  Retries(int allowed, const Wait& wait) : allowed_(allowed), wait_(wait) {}

  /// Returns when it is time for the next attempt, or throws if there is to be none.
  void after(const Setback& setback) {
    if (setback.asked_wait > longest_wait)
      throw ServerError(message(setback.what(), ", and asks to wait for ", *setback.asked_wait, " s"));
    if (used_ == allowed_) {
      const std::string text = used_ == 0 ? setback.what() : message(setback.what(), ", in ", used_ + 1, " attempts");
      if (setback.cause == Setback::Cause::server) throw ServerError(text);
      throw NetworkError(text);
    }
    wait_(setback.what(), setback.asked_wait ? *setback.asked_wait + 1 : 1U << std::min(used_, 3));
    ++used_;
  }

  /// After progress, so that a long download survives any number of breaks.
  void renew() { used_ = 0; }

 private:
  int allowed_;
  const Wait& wait_;
  int used_ = 0;
};

}  // namespace halfstep::detail
