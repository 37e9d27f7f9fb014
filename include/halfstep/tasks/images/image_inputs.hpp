#pragma once

#include <halfstep/data/balanced_sampler.hpp>
#include <halfstep/tasks/images/image_set.hpp>
#include <halfstep/tasks/images/mixup.hpp>
#include <halfstep/vision/orientation.hpp>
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
      const Index example = example_at(row, epoch);
      if (epoch) views.push_back(view_of(example, row, *epoch));
      targets.append_to(batch, example, outputs);
      if (!weights.empty() || mixup > 0) batch.weights.push_back(weight_of(example));
      if (mixup > 0) add_partner(batch, epoch ? &views.back() : nullptr, row, epoch);
    }
    batch.pixels = epoch ? stack_pixels(views) : blank_pixels(std::ssize(rows), preprocessing_);
    return batch;
  }

  Targets targets;
  Index outputs = 0;
  std::optional<AugmentationOptions> augmentation;
  std::optional<BalancedSampler> sampler;
  std::vector<float> weights;  ///< Empty if all are 1.
  double mixup = 0;
  std::uint64_t seed = 0;

 private:
  Index example_at(Index row, std::optional<Index> epoch) const {
    return sampler && epoch ? (*sampler)(row, *epoch) : row;
  }
  float weight_of(Index example) const { return weights.empty() ? 1 : weights[example]; }

  /// Blends another image into the batch's last one.
  void add_partner(Batch& batch, Image* view, Index row, std::optional<Index> epoch) const {
    const RandomKey random = seeded(seed, "mixup").fork(epoch.value_or(0)).fork(row);
    const Index partner = example_at(static_cast<Index>(random.fork("partner").value % size()), epoch);
    const auto share = static_cast<float>(draw_share(random, mixup));
    if (view) blend(*view, view_of(partner, size() + row, *epoch), share);
    float& weight = batch.weights.back();
    weight *= share;
    const float partner_weight = (1 - share) * weight_of(partner);
    if (!targets.classes.empty()) {
      batch.partner_classes.push_back(targets.classes[partner]);
      batch.partner_weights.push_back(partner_weight);
      return;
    }
    // The two losses add up to that of the blended target.
    weight += partner_weight;
    std::vector<float> others;
    targets.append_values(partner, outputs, others);
    const std::span own = std::span(batch.values).last(outputs);
    for (Index i = 0; i < outputs && weight > 0; ++i) own[i] = std::lerp(own[i], others[i], partner_weight / weight);
  }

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
  /// If it `mirrors`, every other one of the `views` is the one before it, mirrored.
  ImagesInOrder(Selection examples, const ImagePreprocessing& preprocessing, Index views, bool mirrors)
      : examples_(std::move(examples)), preprocessing_(preprocessing), views_(views), mirrors_(mirrors) {}

  Batch batch(Index first, Index count) const override {
    Batch result;
    std::vector<std::vector<Image>> views(views_);
    for (Index i = 0; i < count; ++i) {
      Image image{.height = 1, .width = 1, .rgb = {0, 0, 0}};
      try {
        image = listed(first + i).decode();
      } catch (const Error& error) {
        if (!examples_.ignores_labels) throw;
        result.faults.emplace_back(i, printable(error.what()));
      }
      constexpr int mirrored = 2;
      for (Index view = 0; view < views_; ++view)
        views[view].push_back(mirrors_ && view % 2 == 1 ? upright(views[view - 1].back(), mirrored)
                                                        : view_of(image, view));
    }
    result.pixels = stack_pixels(views[0]);
    for (Index view = 1; view < views_; ++view)
      result.more_views.push_back(stack_pixels(std::exchange(views[view], {})));
    return result;
  }

  Index host_bytes(Index count, int readers) const override {
    return (readers + 2) * (views_ - 1) * count * 3 * preprocessing_.size * preprocessing_.size;
  }

  std::vector<ExampleId> ids(Index first, Index count) const override {
    std::vector<ExampleId> result;
    result.reserve(count);
    for (Index i = 0; i < count; ++i) result.push_back(listed(first + i).id);
    return result;
  }

  Batch largest_batch(Index count) const override { return {.pixels = blank_pixels(count, preprocessing_)}; }

 private:
  ListedImage listed(Index row) const { return examples_.source_as<ImageSet>()[examples_[row]]; }

  /// After the usual one come large crops, which lie alike in all images and all runs.
  Image view_of(const Image& image, Index view) const {
    if (view == 0) return preprocessing_.centre_view(image);
    return preprocessing_.random_view(image, 0, 0, view, {.min_area = 0.7, .flip = false});
  }

  Selection examples_;
  ImagePreprocessing preprocessing_;
  Index views_;
  bool mirrors_;
};

}  // namespace halfstep::detail::tasks::image_task
