#pragma once

#include <halfstep/models/text/any_config.hpp>
#include <halfstep/tasks/records.hpp>
#include <halfstep/text/tokenizer.hpp>

// TFRecord examples that are tokenized already, with the feature names of Google's BERT or of `transformers`.
namespace halfstep::detail::tasks {

inline const TfExample::Integers* first_of(const TfExample& example, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (example.features.contains(name)) return &example.integers(name);
  }
  return nullptr;
}

inline std::int64_t single_integer(const TfExample& example, const char* name) {
  const TfExample::Integers& values = example.integers(name);
  require(values.size() == 1, "the feature \"", name, "\" has ", values.size(), " values, not 1");
  return values[0];
}

struct RealTokens {
  Encoding encoding;
  Index first;  ///< How much padding came before them.
};

/// The padding is what the mask says, or without one, the model's padding id at either end.
inline RealTokens real_tokens(const TfExample& example, const AnyTextConfig& config) {
  const TfExample::Integers& ids = example.integers("input_ids");
  const auto* mask = first_of(example, {"input_mask", "attention_mask"});
  const auto* types = first_of(example, {"segment_ids", "token_type_ids"});
  for (const auto* other : {mask, types}) {
    if (other)
      require(other->size() == ids.size(), ids.size(), " input_ids, but a mask or segments of ", other->size());
  }
  const auto padding = [&](std::size_t i) { return mask ? (*mask)[i] == 0 : ids[i] == config.info.padding_id; };
  std::size_t first = 0, end = ids.size();
  while (first < end && padding(first)) ++first;
  while (first < end && padding(end - 1)) --end;
  require(first < end, "it is all padding");
  require(static_cast<Index>(end - first) <= config.info.max_tokens, "its ", end - first,
          " tokens are more than the model's ", config.info.max_tokens, " positions");
  RealTokens result{{}, static_cast<Index>(first)};
  // XLNet only compares its segments, and a model without a table ignores them.
  const Index type_count = config.info.token_types > 0 ? config.info.token_types : 256;
  for (std::size_t i = first; i < end; ++i) {
    const std::int64_t type = types ? (*types)[i] : 0;
    require(!mask || (*mask)[i] == 1, "its mask has ", mask ? (*mask)[i] : 0, " at position ", i, ", among the tokens");
    require(ids[i] >= 0 && ids[i] < config.vocabulary, "the id ", ids[i], " is outside the model's vocabulary of ",
            config.vocabulary, "; the records may come from another tokenizer");
    require(type >= 0 && type < type_count, "the segment ", type, " is outside the model's ", type_count);
    result.encoding.ids.push_back(static_cast<std::int32_t>(ids[i]));
    result.encoding.type_ids.push_back(static_cast<std::int32_t>(type));
  }
  return result;
}

/// Ids from another tokenizer may well be in range, but their class token differs.
inline void require_own_tokens(const std::vector<std::int32_t>& ids, const Tokenizer& tokenizer,
                               const AnyTextConfig& config) {
  const std::vector<std::int32_t> empty = tokenizer.encode("").ids;
  const bool last = config.info.class_token_last;
  if (empty.empty()) return;
  const std::int32_t found = last ? ids.back() : ids.front(), wanted = last ? empty.back() : empty.front();
  require(found == wanted, "its class token has the id ", found, ", but the model's has ", wanted,
          "; the records come from another tokenizer");
}

}  // namespace halfstep::detail::tasks
