#pragma once

// The environment variables of huggingface_hub, with its defaults and order of precedence.

#include <halfstep/hub/http.hpp>
#include <halfstep/io/file.hpp>
#include <halfstep/io/strings.hpp>
#include <halfstep/tensor/error.hpp>

#include <pwd.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>

namespace halfstep::detail {

inline bool environment_flag(const char* name) {
  const std::string value = ascii_lowercase(environment({name}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

/// As Python's expanduser: a leading `~` or `~USER` becomes that home folder, if there is one.
inline std::string expand_user(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const std::size_t end = std::min(path.find('/'), path.size());
  std::string home = end == 1 ? environment({"HOME"}) : "";
  if (end > 1) {
    passwd entry{};
    passwd* found = nullptr;
    std::string storage(std::size_t{1} << 14, '\0');
    ::getpwnam_r(path.substr(1, end - 1).c_str(), &entry, storage.data(), storage.size(), &found);
    if (found != nullptr) home = found->pw_dir;
  }
  return home.empty() ? path : home + path.substr(end);
}

/// As Python's expandvars: `$NAME` and `${NAME}` become their values, and stay as they are if they are not set.
/// wordexp would drop those, and split and match the rest as a shell does.
inline std::string expand_variables(std::string text) {
  constexpr const char* letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  for (std::size_t at = 0; (at = text.find('$', at)) != std::string::npos;) {
    const bool braced = text.compare(at, 2, "${") == 0;
    const std::size_t start = at + (braced ? 2 : 1);
    const std::size_t end = std::min(text.find_first_not_of(letters, start), text.size());
    const char* value = std::getenv(text.substr(start, end - start).c_str());  // NOLINT(concurrency-mt-unsafe)
    if (value == nullptr || (braced && text[end] != '}')) {
      at = end;
      continue;
    }
    text.replace(at, end + (braced ? 1 : 0) - at, value);
    at += std::string_view(value).size();
  }
  return text;
}

/// Dockerfiles and `.env` files leave `~` and variables unexpanded.
inline std::filesystem::path environment_path(std::initializer_list<const char*> names) {
  return expand_variables(expand_user(environment(names)));
}

/// Empty if no variable gives it.
inline std::filesystem::path hub_home() {
  if (auto home = environment_path({"HF_HOME"}); !home.empty()) return home;
  if (const auto cache = environment_path({"XDG_CACHE_HOME"}); !cache.empty()) return cache / "huggingface";
  if (const auto user = environment_path({"HOME"}); !user.empty()) return user / ".cache" / "huggingface";
  return {};
}

inline std::filesystem::path hub_cache_folder() {
  if (auto cache = environment_path({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}); !cache.empty()) return cache;
  if (hub_home().empty()) fail("there is no folder for downloaded models: set HOME, HF_HOME or HF_HUB_CACHE");
  return hub_home() / "hub";
}

/// The variable that turns offline mode on, or null.
inline const char* hub_offline_variable() {
  for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    if (environment_flag(name)) return name;
  }
  return nullptr;
}

inline std::string hub_endpoint() {
  std::string endpoint = environment({"HF_ENDPOINT"});
  if (endpoint.empty()) return "https://huggingface.co";
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (!origin_of(endpoint).starts_with("http")) fail("HF_ENDPOINT must be a URL that starts with https:// or http://");
  return endpoint;
}

inline std::string hub_token() {
  if (environment_flag("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  std::string token = environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  std::string source = "HF_TOKEN";
  if (token.empty()) {
    auto file = environment_path({"HF_TOKEN_PATH"});
    if (file.empty() && !hub_home().empty()) file = hub_home() / "token";
    if (file.empty() || !is_file(file)) return {};
    token = read_file(file);
    source = file.string();
  }
  const std::string_view trimmed = trim(token);
  // It goes into a header line.
  if (!std::all_of(trimmed.begin(), trimmed.end(), [](char c) { return c > ' ' && c <= '~'; })) {
    fail("the token in ", source, " must be one word of printable ASCII");
  }
  return std::string(trimmed);
}

inline double hub_timeout(const char* name) {
  const std::string value = environment({name});
  if (value.empty()) return 10;
  std::istringstream stream{std::string(trim(value))};
  stream.imbue(std::locale::classic());
  double seconds = 0;
  if (!(stream >> seconds) || !stream.eof() || seconds <= 0) {
    fail(name, " must be a positive number of seconds, got \"", value, "\"");
  }
  return seconds;
}

}  // namespace halfstep::detail
