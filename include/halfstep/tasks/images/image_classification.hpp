#pragma once

#include <halfstep/tasks/images/image_parts.hpp>
#include <halfstep/tasks/images/options.hpp>
#include <halfstep/tasks/task_model.hpp>

namespace halfstep {
namespace detail::tasks::image_task {

/// A model's files, and how the task is to use them.
struct Setup {
  std::string name;
  std::filesystem::path folder;  ///< Empty for a new model.
  AnyImageConfig config;
  ImageClassificationOptions options;
};

HALFSTEP_TASKS_INLINE OpenJob job_opener(const Setup& setup);

}  // namespace detail::tasks::image_task

/// Gives images a class or several labels, with an EfficientNet, a ResNet, ViT or DINOv2.
class ImageClassification {
 public:
  using Prediction = Classification;

  /// `model` is a name on the Hugging Face hub, or a folder.
  HALFSTEP_TASKS_INLINE static ImageClassification open(const std::string& model,
                                                        const ImageClassificationOptions& options = {});

  /// Folders with a subfolder for each class, tables that list images, or TFRecords.
  HALFSTEP_TASKS_INLINE Examples<ImageClassification> read(const std::vector<std::string>& paths) const;
  /// The same without labels, or single images, to predict.
  HALFSTEP_TASKS_INLINE Examples<ImageClassification> read_unlabelled(const std::vector<std::string>& paths) const;

  /// What the stored head predicts.
  Problem problem() const {
    return std::visit([](const auto& config) { return config.problem; }, setup_.config);
  }

  /// `Wide` is the policy of `fp32_layers` and of an audit.
  template <class P, class Wide = P, class D>
  TaskModel<ImageClassification> load(const Context<D>& context) const {
    using Network = detail::tasks::TypedNetwork<detail::tasks::image_task::Parts, P, Wide, D>;
    return detail::Access::make<TaskModel<ImageClassification>>(job_opener(setup_), Network::factory(context));
  }

 private:
  explicit ImageClassification(detail::tasks::image_task::Setup setup) : setup_(std::move(setup)) {}

  detail::tasks::image_task::Setup setup_;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/images/image_classification.ipp>
#endif
