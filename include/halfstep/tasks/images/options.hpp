#pragma once

#include <halfstep/backend/runtime.hpp>
#include <halfstep/ops/arcface_options.hpp>
#include <halfstep/tasks/labels/label_options.hpp>

namespace halfstep {

/// What is left open follows from the files, or is as the model was trained.
struct ImageClassificationOptions {
  /// The side of the model's input.
  std::optional<Index> image_size{};
  /// Start from random weights. The model's name may then be an architecture's, such as "efficientnet_b0".
  bool from_scratch = false;

  /// For tables: a pattern of columns, such as "train/{id}.jpg" or "{id[0]}/{id[1]}/{id}.jpg".
  std::string image_path{};
  /// The column of paths, or the column or feature of encoded images.
  std::string image_column{};
  std::string label_column{};
  /// Names the predictions in a run's files.
  std::string id_column{};
  LabelOptions labels{};
  /// As in TableOptions.
  char delimiter = '\0';
  std::optional<bool> quotes{};
  std::string encoding{};
  std::vector<std::string> columns{};
  /// Decode all labelled images first; leave out the faulty ones, and count them.
  bool skip_faulty = false;

  /// If false, the model trains on the images as evaluation sees them.
  bool augment = true;
  /// The least share of an image's area in a training crop.
  double min_crop = 0.35;
  /// Mirror half of the training images. Only you can know that left and right do not matter, so by default it is off.
  std::optional<bool> flip{};
  /// Draw all classes equally often.
  bool balance_classes = false;
  /// Ahead of the classifier; in ViT and DINOv2, on the hidden states.
  std::optional<double> dropout{};
  /// Of the residual branches.
  std::optional<double> drop_connect{};

  /// The encoder's blocks or layers, from 0, to keep in the second policy of `load`.
  std::vector<Index> fp32_layers{};
  /// For decoding; 0 takes all that are available.
  int threads = 0;
  /// By default standard error.
  Log log{};
  /// Of a model on the hub: a branch, a tag or a full commit hash.
  std::string revision = "main";
  /// A column whose examples stay together when some are held out, and in folds.
  std::string split_by{};

  /// Change the brightness, contrast and saturation of training images by up to this share.
  double jitter = 0;
  /// If positive, blend each training image with another, by a share from the beta distribution with this alpha.
  double mixup = 0;
  /// Evaluation and prediction average over so many views of each image. With `flip`, every other one is mirrored.
  Index test_views = 1;
  /// Train a head that compares angles, with this margin and scale. A model that has one keeps it.
  std::optional<ArcFaceOptions> arcface{};
  /// Predictions also have the classifier's input. A model without a classifier then gives only that.
  bool embeddings = false;
};

}  // namespace halfstep
