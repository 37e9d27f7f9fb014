#pragma once

#include <halfstep/tasks/encoder/encoder_parts.hpp>
#include <halfstep/tasks/labels/classifier_loss.hpp>
#include <halfstep/tasks/task_model.hpp>
#include <halfstep/tasks/texts/options.hpp>

namespace halfstep {
namespace detail::tasks::text_task {

struct Parts : EncoderParts {
  template <class P, class D, class Wide>
  using Model = BertClassifier<P, D, Wide>;

  template <class D>
  static Loss<D> loss(const Context<D>& context, const auto& model, const Spec& spec, const Batch& batch) {
    return classifier_loss(model(TokenBatch(context, batch.ids, batch.type_ids)), spec.config.problem, spec.loss,
                           batch);
  }

  template <class D>
  static Outputs outputs(const Context<D>& context, const auto& model, const Batch& batch) {
    return {.logits = on_host(model(TokenBatch(context, batch.ids, batch.type_ids)))};
  }
};

/// A model's files, and how the task is to use them.
struct Setup {
  std::string name;
  std::filesystem::path folder;  ///< Empty for a new model.
  BertConfig config;
  TextClassificationOptions options;
};

HALFSTEP_TASKS_INLINE OpenJob job_opener(const Setup& setup);

}  // namespace detail::tasks::text_task

/// Gives texts, or pairs of them, a class, several labels or numbers, with BERT or one of its relatives.
class TextClassification {
 public:
  using Prediction = Classification;

  /// `model` is a name on the Hugging Face hub, or a folder.
  HALFSTEP_TASKS_INLINE static TextClassification open(const std::string& model,
                                                       const TextClassificationOptions& options = {});

  /// Tables or TFRecords with labels. Each path is a file, a folder or a pattern.
  HALFSTEP_TASKS_INLINE Examples<TextClassification> read(const std::vector<std::string>& paths) const;
  /// The same without labels, to predict.
  HALFSTEP_TASKS_INLINE Examples<TextClassification> read_unlabelled(const std::vector<std::string>& paths) const;
  /// Texts in memory. The other two lists are empty, or have an entry for each text.
  HALFSTEP_TASKS_INLINE Examples<TextClassification> examples(const std::vector<std::string>& texts,
                                                              const std::vector<std::string>& labels = {},
                                                              const std::vector<std::string>& second_texts = {}) const;

  /// What the stored head predicts.
  Problem problem() const { return setup_.config.problem; }

  /// `Wide` is the policy of `fp32_layers` and of an audit.
  template <class P, class Wide = P, class D>
  TaskModel<TextClassification> load(const Context<D>& context) const {
    using Network = detail::tasks::TypedNetwork<detail::tasks::text_task::Parts, P, Wide, D>;
    return detail::Access::make<TaskModel<TextClassification>>(job_opener(setup_), Network::factory(context));
  }

 private:
  explicit TextClassification(detail::tasks::text_task::Setup setup) : setup_(std::move(setup)) {}

  detail::tasks::text_task::Setup setup_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/texts/text_classification.ipp>
#endif
