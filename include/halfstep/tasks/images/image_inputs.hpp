#pragma once

#include <halfstep/data/balanced_sampler.hpp>
#include <halfstep/tasks/images/image_set.hpp>
#include <halfstep/vision/pixels.hpp>
#include <halfstep/vision/preprocessing.hpp>

namespace halfstep::detail::tasks::image_task {

inline HostTensor<std::uint8_t> blank_pixels(Index images, const ImagePreprocessing& preprocessing) {
  const Shape shape{images, preprocessing.size, preprocessing.size, 3};
  return {shape, std::vector<std::uint8_t>(shape.elements())};
}

/// Training images as a model takes them, decoded on whichever thread fetches them.
class ImageInputs final : public Inputs {
 public:
  ImageInputs(Selection examples, const ImagePreprocessing& preprocessing)
      : examples_(std::move(examples)), preprocessing_(preprocessing) {}

  Index size() const override { return examples_.size(); }
  bool differ_in_size() const override { return false; }
  Index size_of(Index /*row*/) const override { return 1; }

  Batch fetch(std::span<const Index> rows, std::optional<Index> epoch) const override {
    Batch batch;
    std::vector<Image> views;
    for (const Index row : rows) {
      const Index example = sampler && epoch ? (*sampler)(row, *epoch) : row;
      if (epoch) views.push_back(view_of(example, row, *epoch));
      targets.append_to(batch, example, outputs);
    }
    batch.pixels = epoch ? stack_pixels(views) : blank_pixels(std::ssize(rows), preprocessing_);
    return batch;
  }

  Targets targets;
  Index outputs = 0;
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

/// Images to score. Among those to predict, one that cannot be read does not stop the others.
class ImagesInOrder final : public OrderedInputs {
 public:
  ImagesInOrder(Selection examples, const ImagePreprocessing& preprocessing)
      : examples_(std::move(examples)), preprocessing_(preprocessing) {}

  Batch batch(Index first, Index count) const override {
    Batch result;
    std::vector<Image> views;
    for (Index i = 0; i < count; ++i) {
      const ListedImage image = listed(first + i);
      try {
        views.push_back(preprocessing_.centre_view(image.decode()));
      } catch (const Error& error) {
        if (!examples_.ignores_labels) throw;
        result.faults.emplace_back(i, printable(error.what()));
        views.push_back(preprocessing_.centre_view({.height = 1, .width = 1, .rgb = {0, 0, 0}}));
      }
    }
    result.pixels = stack_pixels(views);
    return result;
  }

  std::vector<Id> ids(Index first, Index count) const override {
    std::vector<Id> result;
    result.reserve(count);
    for (Index i = 0; i < count; ++i) result.push_back(listed(first + i).id);
    return result;
  }

  Batch largest_batch(Index count) const override { return {.pixels = blank_pixels(count, preprocessing_)}; }

 private:
  ListedImage listed(Index row) const { return examples_.source_as<ImageSet>()[examples_[row]]; }

  Selection examples_;
  ImagePreprocessing preprocessing_;
};

}  // namespace halfstep::detail::tasks::image_task
