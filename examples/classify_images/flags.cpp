#include "flags.hpp"

#include "../support/command_line.hpp"

namespace classify_images {

std::optional<Flags> parse_flags(int argc, char** argv) {
  Flags f;
  f.model = "timm/efficientnet_b0.ra_in1k";
  CLI::App app("Fine-tunes an EfficientNet or a ResNet to classify images.");
  describe_inputs(app, f, "Class folders, or CSV, JSON Lines or TFRecord");
  app.get_option("--predict")->description("An image, a folder, a table or a TFRecord file to make predictions for");
  app.add_flag("--from-scratch", f.from_scratch,
               "Start from random weights; --model may then be a name such as efficientnet_b0")
      ->needs("--train");
  app.add_option("--image-path", f.image_path,
                 "For tables: a pattern of columns, such as 'train/{id}.jpg' or 'train/{id[0]}/{id[1]}/{id}.jpg'");
  app.add_option("--image-column", f.image_column,
                 "The column of paths, or the feature of encoded images; by default the obvious one")
      ->excludes("--image-path");
  app.add_option("--label-column", f.label_column, "By default the obvious one");
  app.add_option("--id-column", f.id_column, "Names the predictions; by default `id`, or else the path or the number");
  app.add_flag("--exact-labels", f.exact_labels, "Keep apart labels that differ only in case, or as 1 and 1.0");
  app.add_flag("--skip-faulty", f.skip_faulty,
               "Decode all labelled images first; leave out the faulty ones, and count them");
  app.add_option("--image-size", f.image_size, "The side of the model's input; by default that of its weights")
      ->check(number("from 1 to 8192", [](double x) { return x >= 1 && x <= 8192; }));
  app.add_option("--min-crop", f.min_crop, "The least share of an image's area in a training crop")
      ->check(number("above 0 and at most 1", [](double x) { return x > 0 && x <= 1; }));
  app.add_flag("--no-flip", f.no_flip, "Never mirror an image, as for writing");
  app.add_flag("--no-augment", f.no_augment, "Train on the images as evaluation sees them")->excludes("--min-crop");
  app.add_option("--dropout", f.dropout, "Ahead of the classifier; by default the model's")->check(below_one);
  app.add_option("--drop-connect", f.drop_connect, "Of the residual branches; by default the model's")
      ->check(below_one);
  app.add_flag("--local-batch-norm", f.local_batch_norm,
               "Under mpirun, take BatchNorm's statistics from each rank's own images");
  app.add_flag("--class-weights", f.class_weights, "Weigh each class by the inverse of its frequency");
  app.add_flag("--balance-classes", f.balance_classes, "Draw all classes equally often")->excludes("--class-weights");
  describe_training(app, f, "By default 5", "By default 5e-4 for adamw");
  app.get_option("--freeze")->description("Patterns of parameters not to train, such as 'blocks.0' or 'layer1'");
  return parse(app, f, argc, argv) ? std::optional(f) : std::nullopt;
}

}  // namespace classify_images
