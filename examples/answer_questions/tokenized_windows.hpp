#pragma once

#include "../support/token_records.hpp"
#include "windows.hpp"

namespace answer_questions {

/// A training window as Google's scripts for SQuAD and Natural Questions write it. Its positions count any padding.
inline Window tokenized_window(const hs::TfExample& example, const hs::BertConfig& config) {
  auto [encoding, padding] = examples::real_tokens(example, config);
  const hs::Index size = std::ssize(encoding.ids);
  const hs::Index start = examples::single_integer(example, "start_positions");
  const hs::Index end = examples::single_integer(example, "end_positions");
  hs::detail::require(padding <= start && start <= end && end < padding + size, "the answer from ", start, " to ", end,
                      " is not among the tokens, which run from ", padding, " to ", padding + size - 1);
  Window window{std::move(encoding.ids), std::move(encoding.type_ids)};
  window.null = static_cast<std::int32_t>(hs::detail::family_of(config).relative ? size - 1 : 0);
  window.start = static_cast<std::int32_t>(start - padding), window.end = static_cast<std::int32_t>(end - padding);
  if (!example.features.contains("answer_types")) return window;
  constexpr AnswerType types[] = {AnswerType::none, AnswerType::yes, AnswerType::no, AnswerType::short_span,
                                  AnswerType::long_span};
  const std::int64_t type = examples::single_integer(example, "answer_types");
  hs::detail::require(type >= 0 && type < std::ssize(types), "the answer type ", type, " is not from 0 to 4");
  window.type = types[type];
  return window;
}

}  // namespace answer_questions
