#pragma once

#include <halfstep/models/conv_net/transformers_image_config.hpp>

#include "../support/classes.hpp"
#include "../support/recipe.hpp"
#include "image_set.hpp"

namespace classify_images {

/// Everything that does not depend on the precision or the device. It is all read and checked before any training.
struct Task {
  std::filesystem::path folder;  ///< Empty for a new model.
  hs::ImageConfig config;
  ImageSet train, valid, unlabelled;
  std::vector<std::int32_t> train_labels, valid_labels;  ///< -1 is none of the classes.
};

inline std::vector<std::int32_t> class_numbers(const ImageSet& images, const Classes& classes) {
  std::vector<std::int32_t> numbers(images.size(), -1);
  for (hs::Index row = 0; row < images.size(); ++row) {
    if (!images.label(row).empty()) numbers[row] = classes.of(images.label(row), [&] { return images[row].name(); });
  }
  return numbers;
}

inline constexpr hs::Index usual_epochs = 5;

/// ImageNet's head has a "goldfish" and a "tench" too, but data with only those two is not meant for all thousand.
inline std::vector<std::string> choose_classes(const std::vector<std::string>& trained, const ImageSet& train,
                                               const Flags& flags) {
  const std::vector<std::string> found = classes_for({}, train.spellings(), {}, flags.exact_labels);
  const Classes known(trained, flags.exact_labels);
  const bool same = found.size() == trained.size() && std::all_of(found.begin(), found.end(), [&](const auto& name) {
                      return known.find(name).has_value();
                    });
  const std::vector<std::string>& classes = same ? trained : found;
  say("The classes: " +
      hs::detail::quoted_list({classes.begin(), classes.begin() + std::min<hs::Index>(10, std::ssize(classes))}) +
      (classes.size() > 10 ? " and more" : ""));
  return classes;
}

/// With Keras's momentum, a few hundred steps leave BatchNorm's statistics those of the pretraining data.
inline void quicken_statistics(hs::ImageConfig& config, const Flags& flags, hs::Index examples) {
  const hs::Index steps = hs::total_steps(trainer_options(flags, {0, usual_epochs, {}}), examples);
  const double needed = std::min(0.1, 10 / static_cast<double>(steps));
  hs::detail::ImageSource source = *hs::detail::Access::state(config);
  if (source.plan.norm.momentum >= needed) return;
  say(hs::detail::message("BatchNorm's momentum is ", needed, ", not the model's ", source.plan.norm.momentum,
                          ", so that its statistics settle within ", steps, " steps."));
  source.plan.norm.momentum = needed;
  hs::detail::Access::state(config) = std::make_shared<const hs::detail::ImageSource>(std::move(source));
}

inline Task read_task(const Flags& flags) {
  ImageSet train(flags.train, flags, Purpose::training), valid(flags.valid, flags, Purpose::validation);
  ImageSet unlabelled(flags.predict.empty() ? std::vector<std::string>{} : std::vector{flags.predict}, flags,
                      Purpose::prediction);
  if (!train.has_listing && !valid.has_listing && !unlabelled.has_listing &&
      !(flags.label_column + flags.image_path + flags.image_column + flags.id_column).empty())
    throw hs::Error(
        "a flag names a column, but no input is a table or a TFRecord file; give the table, not the folder of its "
        "images");

  const bool by_name =
      flags.from_scratch && flags.model.find('/') == std::string::npos && !hs::detail::is_folder(flags.model);
  const std::filesystem::path folder = by_name ? "" : hs::fetch_model(flags.model, {.log = say});
  hs::ImageConfig config = by_name ? hs::image_config(flags.model) : hs::read_image_config(folder);
  config.preprocessing.size = flags.image_size.value_or(config.preprocessing.size);
  config.wide_layers = flags.fp32_layers;
  config.dropout = flags.dropout.value_or(config.dropout);
  config.drop_connect = flags.drop_connect.value_or(config.drop_connect);
  if (!hs::detail::plan_of(config).from_timm)
    hs::detail::transformers_json(config, {});  // What cannot be saved shows now.
  if (flags.from_scratch) config.labels.clear();
  if (train.size() > 0) config.labels = choose_classes(config.labels, train, flags);
  if (config.labels.empty()) throw hs::Error(flags.model + " has no classifier: give --train");

  if (flags.valid_fraction > 0) valid = train.hold_out(flags.valid_fraction, flags.seed);
  if (train.size() > 0) quicken_statistics(config, flags, train.size());
  const Classes classes(config.labels, flags.exact_labels);
  Task task{flags.from_scratch ? "" : folder, config, train, valid, unlabelled, class_numbers(train, classes),
            class_numbers(valid, classes)};
  if (const auto none = std::count(task.valid_labels.begin(), task.valid_labels.end(), -1); none > 0) {
    hs::detail::require(none < valid.size(), "every validation label is empty");
    say(hs::detail::message(none,
                            " validation images have an empty label. They are of no class, and count only in `gap`."));
  }
  return task;
}

/// The block that holds a layer.
inline std::optional<hs::Index> block_number(const hs::ImageConfig& config, const std::string& path) {
  const hs::detail::ConvNetPlan& plan = hs::detail::plan_of(config);
  for (hs::Index i = 0; i < std::ssize(plan.blocks); ++i) {
    std::vector<hs::detail::UnitPlan> units = plan.blocks[i].units;
    if (plan.blocks[i].shortcut) units.push_back(*plan.blocks[i].shortcut);
    std::vector<std::string> names{plan.blocks[i].reduce, plan.blocks[i].expand};
    for (const auto& unit : units) names.insert(names.end(), {unit.conv, unit.norm});
    if (std::any_of(names.begin(), names.end(),
                    [&](const auto& name) { return path == hs::detail::join_path(plan.prefix, name); }))
      return i;
  }
  return std::nullopt;
}

/// The training images as the Trainer takes them, decoded and converted to T on its readers' threads.
template <class T>
class TrainingSet {
 public:
  struct Batch {
    hs::HostTensor<T> images;
    std::vector<std::int32_t> labels;
  };

  TrainingSet(const Task& task, const Flags& flags) : task_(task), flags_(flags) {
    if (flags.balance_classes) sampler_.emplace(task.train_labels, flags.seed);
  }

  hs::Index size() const { return task_.train.size(); }

  /// For planning, which needs only the shapes.
  Batch batch(std::span<const hs::Index> rows) const {
    const hs::Index side = task_.config.preprocessing.size;
    const hs::Shape shape{std::ssize(rows), side, side, 3};
    return {{shape, std::vector<T>(shape.elements())}, std::vector<std::int32_t>(rows.size())};
  }

  Batch batch(std::span<const hs::Index> rows, hs::Index epoch) const {
    const hs::ImagePreprocessing& input = task_.config.preprocessing;
    const hs::AugmentationOptions augmentation{.min_area = flags_.min_crop, .flip = !flags_.no_flip};
    std::vector<hs::Image> views;
    std::vector<std::int32_t> labels;
    for (const hs::Index row : rows) {
      const hs::Index example = sampler_ ? (*sampler_)(row, epoch) : row;
      const hs::Image image = task_.train[example].decode();
      views.push_back(flags_.no_augment ? input.centre_view(image)
                                        : input.random_view(image, flags_.seed, epoch, row, augmentation));
      labels.push_back(task_.train_labels[example]);
    }
    return {input.normalize<T>(views), labels};
  }

 private:
  const Task& task_;
  const Flags& flags_;
  std::optional<hs::BalancedSampler> sampler_;
};

}  // namespace classify_images
