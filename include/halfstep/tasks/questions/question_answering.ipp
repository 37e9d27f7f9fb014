#pragma once

#include <halfstep/hub/hub.hpp>
#include <halfstep/tasks/questions/question_answering.hpp>
#include <halfstep/tasks/questions/question_job.hpp>

namespace halfstep {
namespace detail::tasks::question_task {

inline Setup open_setup(const std::string& model, const QuestionAnsweringOptions& options) {
  const std::filesystem::path folder = fetch_text_model(model, {.revision = options.revision, .log = options.log});
  return {.name = model, .folder = folder, .config = read_bert_config(folder), .options = options};
}

HALFSTEP_TASKS_INLINE OpenJob job_opener(const Setup& setup) {
  return [setup](const std::filesystem::path& saved) {
    const Setup own = saved.empty() ? setup : open_setup(saved.string(), setup.options);
    return std::make_shared<QuestionJob>(own.name, own.folder, own.config, own.options);
  };
}

inline Examples<QuestionAnswering> examples_of(std::shared_ptr<const QuestionSource> source) {
  return Access::make<Examples<QuestionAnswering>>(Selection{.source = std::move(source)});
}

}  // namespace detail::tasks::question_task

HALFSTEP_TASKS_INLINE QuestionAnswering QuestionAnswering::open(const std::string& model,
                                                                const QuestionAnsweringOptions& options) {
  const double kept = options.keep_answerless.value_or(1);
  detail::require(kept >= 0 && kept <= 1, "--keep-answerless must be from 0 to 1, but is ", kept);
  detail::require(options.overlap.value_or(0) >= 0 && options.max_question_length.value_or(1) > 0 &&
                      options.max_answer_length.value_or(1) > 0,
                  "--max-question-length and --max-answer-length must be positive, and --overlap not negative");
  QuestionAnsweringOptions own = options;
  if (!own.log) own.log = print_line;
  return QuestionAnswering(detail::tasks::question_task::open_setup(model, own));
}

HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> QuestionAnswering::read(const std::vector<std::string>& paths) const {
  using namespace detail::tasks::question_task;
  if (paths.empty()) return {};
  return examples_of(std::make_shared<QuestionSource>(paths, setup_.options, true));
}

HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> QuestionAnswering::read_unlabelled(
    const std::vector<std::string>& paths) const {
  using namespace detail::tasks::question_task;
  if (paths.empty()) return {};
  return examples_of(std::make_shared<QuestionSource>(paths, setup_.options, false));
}

HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> QuestionAnswering::examples(
    const std::vector<std::string>& questions, const std::vector<std::string>& passages) const {
  using namespace detail::tasks::question_task;
  detail::require(questions.size() == passages.size(), "examples: ", questions.size(), " questions, but ",
                  passages.size(), " passages");
  std::vector<Question> all;
  for (std::size_t i = 0; i < questions.size(); ++i) {
    all.push_back({.place = detail::message("question ", i),
                   .id = {},
                   .text = questions[i],
                   .passage = std::make_shared<const std::string>(passages[i])});
  }
  return examples_of(std::make_shared<QuestionSource>(std::move(all)));
}

}  // namespace halfstep
