#include "../support/command_line.hpp"

bool examples::parse_flags(int argc, char** argv, Flags<hs::ImageClassificationOptions>& flags) {
  hs::ImageClassificationOptions& task = flags.task;
  flags.model = "timm/efficientnet_b0.ra_in1k";
  CLI::App app("Fine-tunes an EfficientNet, a ResNet, ViT or DINOv2 to classify images.");
  describe_inputs(app, flags, "Class folders, or CSV, JSON Lines, Parquet or TFRecord");
  app.get_option("--predict")->description("An image, a folder, a table or a TFRecord file to make predictions for");
  app.add_flag("--from-scratch", task.from_scratch,
               "Start from random weights; --model may then be a name such as efficientnet_b0")
      ->needs("--train");
  app.add_option("--image-path", task.image_path,
                 "For tables: a pattern of columns, such as 'train/{id}.jpg' or 'train/{id[0]}/{id[1]}/{id}.jpg'");
  app.add_option("--image-column", task.image_column,
                 "The column of paths, or the column or feature of encoded images; by default the obvious one")
      ->excludes("--image-path");
  app.add_option("--label-column", task.label_column, "By default the model's, or the obvious one");
  app.add_option("--id-column", task.id_column,
                 "Names the predictions; by default `id`, or else the path or the number");
  describe_labels(app, task.labels);
  add_choice(app, "--task", task.labels.problem, "By default classes, unless the labels are lists",
             {{"classes", hs::Problem::single_label}, {"multi-label", hs::Problem::multi_label}});
  app.add_flag("--skip-faulty", task.skip_faulty,
               "Decode all labelled images first; leave out the faulty ones, and count them");
  app.add_option("--image-size", task.image_size, "The side of the model's input; by default that of its weights")
      ->check(number("from 1 to 8192", [](double x) { return x >= 1 && x <= 8192; }));
  app.add_option("--min-crop", task.min_crop, "The least share of an image's area in a training crop")
      ->check(number("above 0 and at most 1", [](double x) { return x > 0 && x <= 1; }));
  app.add_flag_callback(
      "--flip", [&] { task.flip = true; }, "Mirror half of the images, if left and right do not matter");
  app.add_flag_callback(
         "--no-flip", [&] { task.flip = false; }, "Never mirror an image; the default")
      ->excludes("--flip");
  app.add_flag_callback(
         "--no-augment", [&] { task.augment = false; }, "Train on the images as evaluation sees them")
      ->excludes("--min-crop", "--flip");
  app.add_option("--dropout", task.dropout, "Ahead of the classifier, or within a transformer; by default the model's")
      ->check(below_one);
  app.add_option("--drop-connect", task.drop_connect, "Of the residual branches; by default the model's")
      ->check(below_one);
  app.add_flag_callback(
      "--local-batch-norm", [&] { flags.replicas.shared_batch_norm = false; },
      "Under mpirun, take BatchNorm's statistics from each rank's own images");
  app.add_flag("--balance-classes", task.balance_classes, "Draw all classes equally often")
      ->excludes("--class-weights");
  describe_training(app, flags, "By default 5, or 3 for a pretrained transformer",
                    "For adamw, by default 5e-4; 1e-4 for ViT and 2e-5 for DINOv2");
  app.add_option("--lora", flags.training.lora,
                 "Freeze a transformer, and train adapters of this rank on its linear layers")
      ->check(positive)
      ->needs("--train");
  app.get_option("--freeze")->description("Patterns of parameters not to train, such as 'blocks.0' or 'layer1'");
  return parse(app, flags, argc, argv);
}
