#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace halfstep::detail {

/// Tokens and their ids, in both directions. Ids may have gaps.
class Vocabulary {
 public:
  /// Far above any real vocabulary, and low enough that a damaged id cannot ask for gigabytes.
  static constexpr std::int32_t max_id = (1 << 22) - 1;

  /// A token that is already there gets the new id, as in the `tokenizers` library.
  void set(const std::string& token, std::int32_t id) {
    const auto index = static_cast<std::size_t>(id);
    if (const auto old = find(token)) tokens_[static_cast<std::size_t>(*old)].clear();
    if (index >= tokens_.size()) tokens_.resize(index + 1);
    tokens_[index] = token;
    ids_[token] = id;
    longest_ = std::max(longest_, token.size());
  }

  std::optional<std::int32_t> find(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  /// Empty for an id that has no token.
  std::string_view token(std::int32_t id) const {
    return id >= 0 && id < end_id() ? std::string_view(tokens_[static_cast<std::size_t>(id)]) : std::string_view();
  }

  /// The largest id plus one.
  std::int32_t end_id() const { return static_cast<std::int32_t>(tokens_.size()); }

  /// In bytes.
  std::size_t longest() const { return longest_; }

  const auto& entries() const { return ids_; }

 private:
  /// Lets a lookup take a view instead of building a string.
  struct Hash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the standard library's name
    std::size_t operator()(std::string_view text) const { return std::hash<std::string_view>()(text); }
  };

  std::unordered_map<std::string, std::int32_t, Hash, std::equal_to<>> ids_;
  std::vector<std::string> tokens_;
  std::size_t longest_ = 0;
};

}  // namespace halfstep::detail
