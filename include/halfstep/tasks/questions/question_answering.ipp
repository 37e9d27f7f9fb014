#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/tasks/questions/question_answering.hpp>
#include <halfstep/tasks/questions/question_job.hpp>

namespace halfstep::detail::tasks::question_task {

HALFSTEP_TASKS_INLINE OpenJob job_opener(const Setup& setup) { return opener_of<QuestionJob>(setup); }

HALFSTEP_TASKS_INLINE QuestionTask::QuestionTask(const std::string& model, QuestionAnsweringOptions options,
                                                 TextFormats formats) {
  const double kept = options.keep_answerless.value_or(1);
  require(kept >= 0 && kept <= 1, "--keep-answerless must be from 0 to 1, but is ", kept);
  require(options.overlap.value_or(0) >= 0 && options.max_question_length.value_or(1) > 0 &&
              options.max_answer_length.value_or(1) > 0,
          "--max-question-length and --max-answer-length must be positive, and --overlap not negative");
  if (!options.log) options.log = print_line;
  setup_ = open_encoder(model, options, formats);
}

HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> QuestionTask::read(const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  return examples_in<QuestionAnswering>(std::make_shared<QuestionSource>(paths, setup_.options, true));
}

HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> QuestionTask::read_unlabelled(
    const std::vector<std::string>& paths) const {
  if (paths.empty()) return {};
  return examples_in<QuestionAnswering>(std::make_shared<QuestionSource>(paths, setup_.options, false));
}

HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> QuestionTask::examples(
    const std::vector<std::string>& questions, const std::vector<std::string>& passages) const {
  require(questions.size() == passages.size(), "examples: ", questions.size(), " questions, but ", passages.size(),
          " passages");
  std::vector<Question> all;
  all.reserve(questions.size());
  for (std::size_t i = 0; i < questions.size(); ++i) {
    all.push_back({.place = message("question ", i),
                   .id = {},
                   .text = questions[i],
                   .passage = std::make_shared<const std::string>(passages[i])});
  }
  return examples_in<QuestionAnswering>(std::make_shared<QuestionSource>(std::move(all)));
}

}  // namespace halfstep::detail::tasks::question_task
