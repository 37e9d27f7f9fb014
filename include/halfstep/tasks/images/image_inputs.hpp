#pragma once

#include <halfstep/data/balanced_sampler.hpp>
#include <halfstep/tasks/images/image_set.hpp>
#include <halfstep/vision/pixels.hpp>
#include <halfstep/vision/preprocessing.hpp>

namespace halfstep::detail::tasks::image_task {

/// Images as a model takes them, decoded on whichever thread fetches them.
class ImageInputs final : public Inputs {
 public:
  ImageInputs(Selection examples, const ImagePreprocessing& preprocessing)
      : examples_(std::move(examples)), preprocessing_(preprocessing) {}

  Index size() const override { return examples_.size(); }
  bool differ_in_size() const override { return false; }
  Index size_of(Index /*row*/) const override { return 1; }

  Batch fetch(std::span<const Index> rows, std::optional<Index> epoch) const override {
    const Index outputs = std::ssize(targets.values) / size();
    Batch batch;
    std::vector<Image> views;
    for (const Index row : rows) {
      const Index example = sampler && epoch ? (*sampler)(row, *epoch) : row;
      if (epoch) views.push_back(view_of(example, row, *epoch));
      if (!targets.classes.empty()) batch.classes.push_back(targets.classes[example]);
      const auto first = targets.values.begin() + example * outputs;
      batch.values.insert(batch.values.end(), first, first + outputs);
    }
    if (epoch) {
      batch.pixels = stack_pixels(views);
    } else {
      batch.pixels.shape = {std::ssize(rows), preprocessing_.size, preprocessing_.size, 3};
      batch.pixels.values.resize(batch.pixels.shape.elements());
    }
    return batch;
  }

  // For training only.
  Targets targets;
  std::optional<AugmentationOptions> augmentation;
  std::optional<BalancedSampler> sampler;
  std::uint64_t seed = 0;

 private:
  Image view_of(Index example, Index row, Index epoch) const {
    const Image image = examples_.source_as<ImageSet>()[examples_[example]].decode();
    if (!augmentation) return preprocessing_.centre_view(image);
    return preprocessing_.random_view(image, seed, epoch, row, *augmentation);
  }

  Selection examples_;
  ImagePreprocessing preprocessing_;
};

}  // namespace halfstep::detail::tasks::image_task
