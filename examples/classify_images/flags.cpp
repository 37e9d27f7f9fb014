#include "../support/command_line.hpp"

bool examples::parse_flags(int argc, char** argv, Flags<hs::ImageClassificationOptions>& flags) {
  hs::ImageClassificationOptions& task = flags.task;
  flags.model = "timm/efficientnet_b0.ra_in1k";
  CLI::App app(R"(Fine-tunes an EfficientNet, a ResNet, ViT or DINOv2 to classify images.

Examples:
  classify_images --train photos --valid-fraction 0.1 --output my-model
  classify_images --model my-model --predict new-photos --output labelled
  classify_images --model facebook/dinov2-small --predict photos --embeddings --output embedded
)");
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
  app.get_option("--id-column")
      ->description("Names the predictions; by default one such as id or image_id, or else the path");
  describe_labels(app, flags, task.labels);
  add_choice(app, "--task", task.labels.problem, "By default classes, unless the labels are lists",
             {{"classes", hs::Problem::single_label}, {"multi-label", hs::Problem::multi_label}});
  app.get_option("--skip-faulty")
      ->description("Decode all labelled images first; leave out the faulty ones, and count them");
  app.add_option("--image-size", task.image_size, "The side of the model's input; by default that of its weights")
      ->check(number("from 1 to 8192", [](double x) { return x >= 1 && x <= 8192; }));
  app.add_option("--min-crop", task.min_crop, "The least share of an image's area in a training crop")
      ->check(number("above 0 and at most 1", [](double x) { return x > 0 && x <= 1; }));
  app.add_flag_callback(
      "--flip", [&] { task.flip = true; }, "Mirror half of the images, if left and right do not matter");
  app.add_flag_callback(
         "--no-flip", [&] { task.flip = false; }, "Never mirror an image; the default")
      ->excludes("--flip");
  app.add_option("--jitter", task.jitter, "Change brightness, contrast and saturation by up to this share")
      ->check(not_negative);
  app.add_option("--mixup", task.mixup, "Blend each training image with another; the alpha, such as 0.2")
      ->check(not_negative);
  app.add_flag_callback(
         "--no-augment", [&] { task.augment = false; }, "Train on the images as evaluation sees them")
      ->excludes("--min-crop", "--flip", "--jitter", "--mixup");
  app.add_option("--test-views", task.test_views,
                 "Average over so many views of each image; with --flip, half are mirrored")
      ->check(positive);
  app.add_flag("--embeddings", task.embeddings, "Also write the classifier's input for each image to embeddings.npy")
      ->needs("--predict");
  hs::ArcFaceOptions arcface;
  bool with_arcface = false;
  app.add_flag("--arcface", with_arcface, "Train a head that compares angles, for embeddings or for very many classes")
      ->needs("--train");
  app.add_option("--arcface-margin", arcface.margin, "In radians")->check(not_negative)->needs("--arcface");
  app.add_option("--arcface-scale", arcface.scale, "Multiplies the cosines")->check(positive)->needs("--arcface");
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
  if (!parse(app, flags, argc, argv)) return false;
  if (with_arcface) task.arcface = arcface;
  return true;
}
