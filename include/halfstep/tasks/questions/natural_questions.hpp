#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/tasks/questions/question.hpp>

#include <algorithm>

// A line of Natural Questions, original or simplified. The passage is the text of the long answer candidates, each led
// by its opening tag. That tag is the span to find for a long answer without a short one, as it fits any window.
namespace halfstep::detail::tasks::question_task {

/// Only the space separates; other blanks may be part of a word.
inline std::vector<std::string_view> split_words(std::string_view text) {
  std::vector<std::string_view> words;
  for (std::size_t at = 0; at <= text.size(); at += words.back().size() + 1)
    words.push_back(text.substr(at, text.find(' ', at) - at));
  return words;
}

inline std::optional<Words> read_words(const JsonView& span, std::size_t count) {
  if (span["start_token"].json() == -1 && span["end_token"].json() == -1) return std::nullopt;
  const auto read = [&](const char* key) { return static_cast<std::int32_t>(span[key].natural(1 << 30)); };
  const Words words{read("start_token"), read("end_token")};
  require(words.first < words.end && static_cast<std::size_t>(words.end) <= count, span.place(), ": [", words.first,
          ", ", words.end, ") is not a span of the document's ", count, " words");
  return words;
}

inline Annotation read_annotation(const JsonView& entry, std::size_t count) {
  Annotation annotation{read_words(entry["long_answer"], count)};
  std::vector<Words>& spans = annotation.short_answers;
  for (const JsonView& span : entry["short_answers"].elements()) {
    if (const auto words = read_words(span, count)) spans.push_back(*words);
  }
  std::sort(spans.begin(), spans.end());
  spans.erase(std::unique(spans.begin(), spans.end()), spans.end());
  const JsonView stated = entry["yes_no_answer"];
  const std::string verdict = stated ? ascii_lowercase(stated.string()) : "none";
  require(verdict == "yes" || verdict == "no" || verdict == "none", stated.place(),
          ": expected YES, NO or NONE, found ", stated.json().dump());
  annotation.verdict = verdict == "yes" ? AnswerType::yes : verdict == "no" ? AnswerType::no : AnswerType::none;
  return annotation;
}

/// Fills in the document's words.
inline std::string make_passage(const std::vector<std::string_view>& words, Document& document) {
  std::vector<int> depth_change(words.size() + 1), opens(words.size());
  for (const auto& [span, top_level] : document.candidates) {
    ++depth_change[span.first];
    --depth_change[span.end];
    opens[span.first] = 1;
  }
  std::string passage;
  for (std::int32_t i = 0, depth = 0; i < std::ssize(words); ++i) {
    depth += depth_change[i];
    const bool tag = words[i].size() > 2 && words[i].starts_with('<') && words[i].ends_with('>');
    if (depth == 0 || words[i].empty() || (tag && opens[i] == 0)) continue;
    if (!passage.empty()) passage += ' ';
    const auto begin = static_cast<std::int32_t>(passage.size());
    passage += words[i];
    document.words.push_back({i, {begin, static_cast<std::int32_t>(passage.size())}, tag});
  }
  return passage;
}

/// The official rule is that two of five people must have found an answer. The training set has one person's.
template <class Found>
bool enough_found(const std::vector<Annotation>& annotations, const Found& found) {
  return std::count_if(annotations.begin(), annotations.end(), found) >= (annotations.size() > 1 ? 2 : 1);
}

inline std::optional<TextSpan> bytes_of(const Document& document, const Words& words) {
  std::optional<TextSpan> span;
  for (const Document::Word& word : document.words) {
    if (words.holds({word.number, word.number + 1})) span = {span ? span->begin : word.bytes.begin, word.bytes.end};
  }
  return span;
}

inline void choose_target(Question& question) {
  const Document& document = *question.document;
  const auto has_long = [](const Annotation& annotation) { return annotation.long_answer.has_value(); };
  for (const Annotation& annotation : document.annotations) {
    if (annotation.has_short_answer() && !has_long(annotation)) question.fault = "a short answer has no long answer";
  }
  if (!enough_found(document.annotations, has_long)) return;
  const Annotation& chosen = *std::find_if(document.annotations.begin(), document.annotations.end(), has_long);
  const Words whole = *chosen.long_answer;
  Words target{whole.first, whole.first + 1};
  question.type = chosen.verdict == AnswerType::none ? AnswerType::long_span : chosen.verdict;
  if (!chosen.short_answers.empty()) {
    question.type = AnswerType::short_span;
    target = chosen.short_answers.front();
    for (const Words& part : chosen.short_answers) target.end = std::max(target.end, part.end);
  }
  question.span = bytes_of(document, target);
  if (chosen.short_answers.empty()) question.evidence = bytes_of(document, whole);
  if (std::none_of(document.candidates.begin(), document.candidates.end(),
                   [&](const auto& candidate) { return candidate.words == whole; })) {
    question.fault = message("the long answer [", whole.first, ", ", whole.end, ") is none of the candidates");
  } else if (!whole.holds(target) || !question.span) {
    question.fault = message("the short answer [", target.first, ", ", target.end, ") is not text of the long answer");
  }
}

/// The original form has a list of tokens, which is simplified here as the data set's own text_utils.py does it.
inline std::string document_text(const JsonView& entry) {
  if (entry["document_text"]) return entry["document_text"].string();
  std::vector<std::string> words;
  for (const JsonView& token : entry["document_tokens"].elements()) {
    std::string& word = words.emplace_back(token["token"].string());
    std::replace(word.begin(), word.end(), ' ', '_');
  }
  return joined(words, " ");
}

inline Question read_natural_question(const JsonView& entry, bool labelled) {
  const std::string text = document_text(entry);
  require_passage_fits(text, entry);
  const std::vector<std::string_view> words = split_words(text);
  Document document;
  for (const JsonView& candidate : entry["long_answer_candidates"].elements()) {
    if (const auto span = read_words(candidate, words.size()))
      document.candidates.push_back({*span, candidate["top_level"].boolean_or(true)});
  }
  if (labelled) {
    for (const JsonView& annotation : entry["annotations"].elements())
      document.annotations.push_back(read_annotation(annotation, words.size()));
    require(!document.annotations.empty(), entry["annotations"].place(), ": is empty");
  }
  Question question{entry.place(), read_id(entry["example_id"]), entry["question_text"].string(),
                    std::make_shared<const std::string>(make_passage(words, document))};
  question.document = std::move(document);
  choose_target(question);
  return question;
}

}  // namespace halfstep::detail::tasks::question_task
