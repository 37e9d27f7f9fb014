#pragma once

#include <halfstep/tasks/questions/windows.hpp>

#include <limits>

// From logits back to the original text.
namespace halfstep::detail::tasks::question_task {

/// The best span among the windows seen so far.
struct BestSpan {
  std::optional<TextSpan> span{};
  AnswerType type = AnswerType::none;  ///< With a head for types, the likeliest other one in the span's window.
  double span_score = -std::numeric_limits<double>::infinity();
  double null_score = std::numeric_limits<double>::infinity();

  /// By how much the answer outscores giving none.
  double score() const { return span ? span_score - null_score : 0; }

  /// Empty for no answer.
  std::string text(const std::string& passage, double least_score = -std::numeric_limits<double>::infinity()) const {
    return span && score() >= least_score ? std::string(text_at(passage, *span)) : "";
  }

  /// `logits` are the window's [tokens, 2], and `types` its answer type logits, if any. SQuAD's best span is weighed
  /// against the lowest null score of any window. Natural Questions' many windows each weigh their own.
  void consider(const Window& window, const std::string& passage, const float* logits, std::span<const float> types,
                Index max_length) {
    const double null = double{logits[2 * window.null]} + logits[2 * window.null + 1];
    null_score = types.empty() ? std::min(null_score, null) : 0;
    const float* own = logits + 2 * window.first;
    const Index count = std::ssize(window.bytes);
    for (Index start = 0; start < count; ++start) {
      for (Index end = start; end < count && end - start < max_length; ++end) {
        const double sum = double{own[2 * start]} + own[2 * end + 1] - (types.empty() ? 0 : null);
        if (sum <= span_score) continue;
        const TextSpan bytes = trimmed(passage, {window.bytes[start].begin, window.bytes[end].end});
        if (bytes.begin == bytes.end) continue;
        span = bytes;
        span_score = sum;
        if (!types.empty())
          type = static_cast<AnswerType>(std::max_element(types.begin() + 1, types.end()) - types.begin());
      }
    }
  }
};

/// The words that a span touches. The long answer is the candidate that they open, or else the top-level one in which
/// they start.
inline Annotation annotation_of(const Document& document, const BestSpan& answer) {
  Annotation result;
  if (!answer.span) return result;
  std::optional<Words> text;
  const Document::Word* first = nullptr;
  for (const Document::Word& word : document.words) {
    if (word.bytes.end <= answer.span->begin || word.bytes.begin >= answer.span->end) continue;
    if (first == nullptr) first = &word;
    if (!word.opens_candidate) text = {text ? text->first : word.number, word.number + 1};
  }
  if (first == nullptr) return result;
  for (const auto& [words, top_level] : document.candidates) {
    if (!words.holds({first->number, first->number + 1})) continue;
    const bool opened = words.first == first->number && answer.type != AnswerType::short_span;
    if (opened || top_level || !result.long_answer) result.long_answer = words;
    if (opened) break;
  }
  if (answer.type == AnswerType::short_span && text) result.short_answers = {*text};
  if (answer.type == AnswerType::yes || answer.type == AnswerType::no) result.verdict = answer.type;
  return result;
}

/// Without tags.
inline std::string text_of(const Question& question, const Words& span) {
  std::string text;
  for (const Document::Word& word : question.document->words) {
    if (word.opens_candidate || !span.holds({word.number, word.number + 1})) continue;
    text.append(text.empty() ? "" : " ").append(text_at(*question.passage, word.bytes));
  }
  return text;
}

}  // namespace halfstep::detail::tasks::question_task
