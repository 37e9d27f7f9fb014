#pragma once

#include <halfstep/tasks/prediction_files.hpp>
#include <halfstep/tasks/questions/decoding.hpp>
#include <halfstep/tasks/questions/options.hpp>

namespace halfstep::detail::tasks::question_task {

inline const char* verdict_name(AnswerType verdict) {
  return verdict == AnswerType::yes ? "YES" : verdict == AnswerType::no ? "NO" : "NONE";
}

/// The spans and the verdict, in the keys of Natural Questions. Its official script also wants bytes, unknown here.
inline ReportJson natural_fields(const Annotation& ours, bool official) {
  const auto span = [&](const Words& words) {
    ReportJson json{{"start_token", words.first}, {"end_token", words.end}};
    if (official) json.update({{"start_byte", -1}, {"end_byte", -1}});
    return json;
  };
  ReportJson short_answers = ReportJson::array();
  if (!ours.short_answers.empty()) short_answers.push_back(span(ours.short_answers[0]));
  return {{"short_answers", short_answers},
          {"yes_no_answer", verdict_name(ours.verdict)},
          {"long_answer", span(ours.long_answer.value_or(Words{-1, -1}))}};
}

/// Of a natural question: nothing, if the span scores too low.
inline Annotation given_annotation(const Document& document, const BestSpan& best, double least_score) {
  return best.score() < least_score ? Annotation{} : annotation_of(document, best);
}

inline Answer answer_of(const Question& question, const BestSpan& best, double least_score) {
  Answer answer{.score = best.score()};
  if (!question.document) {
    answer.text = best.text(*question.passage, least_score);
    if (!answer.text.empty()) answer.start = unicode::length(text_at(*question.passage, {0, best.span->begin}));
    return answer;
  }
  const Annotation ours = given_annotation(*question.document, best, least_score);
  if (!ours.short_answers.empty()) answer.text = text_of(question, ours.short_answers[0]);
  if (ours.verdict != AnswerType::none) answer.text = verdict_name(ours.verdict);
  if (ours.long_answer) answer.long_text = text_of(question, *ours.long_answer);
  return answer;
}

inline ReportJson prediction_line(const ReportJson& id, const Question& question, const BestSpan& best,
                                  double least_score) {
  const Answer answer = answer_of(question, best, least_score);
  ReportJson line{{"id", id}, {"answer", answer.text}};
  if (question.document) {
    line.update(natural_fields(given_annotation(*question.document, best, least_score), false));
    line["long_answer_text"] = answer.long_text;
  } else {
    line["answer_start"] = answer.start ? ReportJson(*answer.start) : ReportJson();
  }
  line["score"] = rounded(answer.score, 7);
  return line;
}

inline std::string id_text(const Question& question, Index number) {
  return question.id.is_string() ? question.id.get<std::string>()
         : question.id.is_null() ? std::to_string(number)
                                 : question.id.dump();
}

/// A file of one JSON object or list, written an item at a time.
class ListFile {
 public:
  ListFile(const std::filesystem::path& path, const char* opening, const char* closing)
      : file_(path), closing_(closing) {
    file_.write(opening);
  }

  void add(const std::string& item) {
    file_.write(std::exchange(separator_, ","));
    file_.write(item);
  }

  void commit() {
    file_.write(closing_);
    file_.commit();
  }

 private:
  BufferedFile file_;
  const char* closing_;
  const char* separator_ = "";
};

/// The predictions, and the files that the data set's own script reads: official.json, and for SQuAD na_prob.json.
class AnswerFiles {
 public:
  /// The script's files have one answer for each id, and would lose the others.
  AnswerFiles(const PredictionTarget& target, Index questions, bool natural, bool for_script)
      : lines_(target, questions) {
    if (!for_script) return;
    official_.emplace(target.folder / "official.json", natural ? "{\"predictions\":[" : "{", natural ? "]}\n" : "}\n");
    if (!natural) no_answer_.emplace(target.folder / "na_prob.json", "{", "}\n");
  }

  /// `more` has further keys for the question's line.
  void add(const Question& question, Index number, const BestSpan& best, double least_score, const ReportJson& more) {
    const ReportJson id = question.id.is_null() ? ReportJson(number) : ReportJson(question.id);
    ReportJson line = prediction_line(id, question, best, least_score);
    line.update(more);
    if (official_ && question.document) {
      // That script finds its own threshold.
      ReportJson entry{
          {"example_id", id}, {"long_answer_score", line["score"]}, {"short_answers_score", line["score"]}};
      entry.update(natural_fields(annotation_of(*question.document, best), true));
      official_->add(entry.dump());
    } else if (official_ && no_answer_) {
      const std::string key = ReportJson(id_text(question, number)).dump() + ":";
      official_->add(key + line["answer"].dump());
      // A probability, not log-odds: by default SQuAD's script takes whatever is above 1 for no answer.
      no_answer_->add(key + ReportJson(best.span ? 1 / (1 + std::exp(best.score())) : 1.0).dump());
    }
    lines_.add(std::move(line));
  }

  void commit() {
    lines_.commit();
    if (official_) official_->commit();
    if (no_answer_) no_answer_->commit();
  }

 private:
  PredictionFiles lines_;
  std::optional<ListFile> official_;
  std::optional<ListFile> no_answer_;
};

}  // namespace halfstep::detail::tasks::question_task
