#pragma once

#include <halfstep/tasks/encoder/encoder_parts.hpp>
#include <halfstep/tasks/questions/options.hpp>
#include <halfstep/tasks/task_model.hpp>

namespace halfstep {
namespace detail::tasks::question_task {

struct Parts : EncoderParts {
  template <class P, class D, class Wide>
  using Model = BertAnswerer<P, D, Wide>;

  template <class D>
  static Loss<D> loss(const Context<D>& context, const auto& model, const Spec& /*spec*/, const Batch& batch) {
    const auto [span, type] = model(TokenBatch(context, batch.ids, batch.type_ids));
    const Loss<D> positions = position_cross_entropy(span, batch.positions);
    // The start, the end and the type count alike.
    return type ? positions * (2.0 / 3) + cross_entropy(*type, batch.classes) * (1.0 / 3) : positions;
  }

  template <class D>
  static Outputs outputs(const Context<D>& context, const auto& model, const Batch& batch) {
    const auto [span, type] = model(TokenBatch(context, batch.ids, batch.type_ids));
    return {.logits = on_host(span), .types = type ? on_host(*type) : std::vector<float>{}};
  }
};

/// A model's files, and how the task is to use them.
struct Setup {
  std::string name;
  std::filesystem::path folder;
  BertConfig config;
  QuestionAnsweringOptions options;
};

HALFSTEP_TASKS_INLINE OpenJob job_opener(const Setup& setup);

}  // namespace detail::tasks::question_task

/// Finds the answer to a question in a passage of any length, with BERT or one of its relatives.
class QuestionAnswering {
 public:
  using Prediction = Answer;

  /// `model` is a name on the Hugging Face hub, or a folder.
  HALFSTEP_TASKS_INLINE static QuestionAnswering open(const std::string& model,
                                                      const QuestionAnsweringOptions& options = {});

  /// Questions with their answers, as SQuAD or Natural Questions has them. Each path is a file, a folder or a pattern.
  HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> read(const std::vector<std::string>& paths) const;
  /// The same without answers, to predict.
  HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> read_unlabelled(const std::vector<std::string>& paths) const;
  /// Questions in memory to predict, each with its passage.
  HALFSTEP_TASKS_INLINE Examples<QuestionAnswering> examples(const std::vector<std::string>& questions,
                                                             const std::vector<std::string>& passages) const;

  /// `Wide` is the policy of `fp32_layers` and of an audit.
  template <class P, class Wide = P, class D>
  TaskModel<QuestionAnswering> load(const Context<D>& context) const {
    using Network = detail::tasks::TypedNetwork<detail::tasks::question_task::Parts, P, Wide, D>;
    return detail::Access::make<TaskModel<QuestionAnswering>>(job_opener(setup_), Network::factory(context));
  }

 private:
  explicit QuestionAnswering(detail::tasks::question_task::Setup setup) : setup_(std::move(setup)) {}

  detail::tasks::question_task::Setup setup_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/questions/question_answering.ipp>
#endif
