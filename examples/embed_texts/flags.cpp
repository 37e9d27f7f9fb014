#include "../support/command_line.hpp"

bool examples::parse_flags(int argc, char** argv, Flags<hs::TextEmbeddingOptions>& flags) {
  hs::TextEmbeddingOptions& task = flags.task;
  CLI::App app(R"(Fine-tunes a pretrained model so that matching texts get similar embeddings.

Examples:
  embed_texts --train pairs.csv --valid-fraction 0.1 --batch 256 --output my-embedder
  embed_texts --model my-embedder --predict texts.csv --output embedded
)");
  describe_inputs(app, flags, "CSV, TSV, JSON Lines or Parquet");
  app.get_option("--predict")->description("A table of texts, whose embeddings are written to embeddings.npy");
  app.add_option("--anchor-column", task.anchor_column, "By default anchor, query or question");
  app.add_option("--positive-column", task.positive_column,
                 "The anchor's match; by default positive, context, passage or answer");
  app.add_option("--negative-column", task.negative_column,
                 "A text that is no match; by default negative, if there is one");
  app.add_option("--text-column", task.text_column, "The texts of --predict; by default the obvious one");
  app.add_option("--max-length", task.max_length, "Tokens to keep of each text; by default the model's, or 512")
      ->check(positive);
  add_choice(app, "--pooling", task.pooling, "How tokens become one vector; by default the model's own way",
             {{"mean", hs::Pooling::mean}, {"cls", hs::Pooling::first_token}, {"last", hs::Pooling::last_token}});
  app.add_option("--scale", task.scale, "Multiplies the cosine similarities in the loss")->check(positive);
  describe_text_training(app, flags);
  app.get_option("--epochs")->description("By default 1");
  app.get_option("--lr")->description("The learning rate; by default 2e-5 * (768 / width)^2 for adamw");
  app.get_option("--batch")->description(
      "Rows per update. Each anchor's negatives are the other rows' texts, so more is better");
  return parse(app, flags, argc, argv);
}
