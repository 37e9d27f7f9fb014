#pragma once

#include <halfstep/tasks/encoder/token_records.hpp>
#include <halfstep/tasks/questions/windows.hpp>

namespace halfstep::detail::tasks::question_task {

/// A training window as Google's scripts for SQuAD and Natural Questions write it. Its positions count any padding.
inline Window tokenized_window(const TfExample& example, const AnyTextConfig& config) {
  auto [encoding, padding] = real_tokens(example, config);
  const Index size = std::ssize(encoding.ids);
  const Index start = single_integer(example, "start_positions");
  const Index end = single_integer(example, "end_positions");
  require(padding <= start && start <= end && end < padding + size, "the answer from ", start, " to ", end,
          " is not among the tokens, which run from ", padding, " to ", padding + size - 1);
  Window window{.ids = std::move(encoding.ids), .type_ids = std::move(encoding.type_ids)};
  window.null = static_cast<std::int32_t>(config.info.class_token_last ? size - 1 : 0);
  window.start = static_cast<std::int32_t>(start - padding);
  window.end = static_cast<std::int32_t>(end - padding);
  if (!example.features.contains("answer_types")) return window;
  constexpr AnswerType types[] = {AnswerType::none, AnswerType::yes, AnswerType::no, AnswerType::short_span,
                                  AnswerType::long_span};
  const std::int64_t type = single_integer(example, "answer_types");
  require(type >= 0 && type < std::ssize(types), "the answer type ", type, " is not from 0 to 4");
  window.type = types[type];
  return window;
}

}  // namespace halfstep::detail::tasks::question_task
