#include "../support/command_line.hpp"

bool examples::parse_flags(int argc, char** argv, Flags<hs::TokenTaggingOptions>& flags) {
  hs::TokenTaggingOptions& task = flags.task;
  flags.model = "distilbert/distilbert-base-uncased";
  CLI::App app(R"(Fine-tunes a pretrained model to find named entities.

Examples:
  tag_tokens --train train.conll --valid dev.conll --output my-tagger
  tag_tokens --model my-tagger --predict texts.csv --output tagged
  tag_tokens --model dslim/bert-base-NER --valid test.conll
)");
  describe_inputs(app, flags, "CoNLL, JSON Lines, CSV or Parquet");
  app.add_option("--token-column", task.token_column,
                 "The words: a table's column, or a CoNLL file's by its number from 1");
  app.add_option("--tag-column", task.tag_column, "The tags, in the same way; by default the obvious one");
  app.add_option("--text-column", task.text_column, "A table's column of running text, for --predict");
  app.add_option("--class-names", task.class_names, "The tags that the numbers 0, 1, 2 and so on stand for");
  app.add_option("--max-length", task.max_length, "Tokens in a window; by default the model's, or 512")
      ->check(positive);
  app.add_option("--overlap", task.overlap, "Tokens that neighbouring windows share; by default a quarter of a window")
      ->check(not_negative);
  describe_text_training(app, flags);
  app.get_option("--epochs")->description("By default 3");
  describe_smoothing(app, task.label_smoothing);
  describe_submission(app, flags);
  return parse(app, flags, argc, argv);
}
