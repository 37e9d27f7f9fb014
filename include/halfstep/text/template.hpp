#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace halfstep::detail {

/// The special tokens around one text, and the type id of each part.
struct Template {
  struct Token {
    std::int32_t id = 0;
    std::int32_t type_id = 0;
  };

  std::vector<Token> before;
  std::int32_t text_type_id = 0;
  std::vector<Token> after;

  std::size_t special_tokens() const { return before.size() + after.size(); }

  /// Surrounds a text's ids.
  void apply(std::vector<std::int32_t>& ids, std::vector<std::int32_t>& type_ids) const {
    for (auto token = before.rbegin(); token != before.rend(); ++token) {
      ids.insert(ids.begin(), token->id);
      type_ids.insert(type_ids.begin(), token->type_id);
    }
    for (const Token& token : after) {
      ids.push_back(token.id);
      type_ids.push_back(token.type_id);
    }
  }
};

}  // namespace halfstep::detail
