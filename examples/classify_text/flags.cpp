#include "flags.hpp"

#include "../support/command_line.hpp"

namespace classify_text {

std::optional<Flags> parse_flags(int argc, char** argv) {
  Flags f;
  CLI::App app("Fine-tunes BERT or one of its relatives to classify the texts in a CSV file.");
  describe_inputs(app, f, "CSV");
  app.get_option("--precision")->description("By default bf16, or fp32 for a regression without --train");
  app.add_flag("--from-scratch", f.from_scratch, "Train a small new model and vocabulary")
      ->excludes("--model")
      ->needs("--train");
  app.add_option("--text-column", f.text_column, "Any column may be given as 'one|other', for files that differ");
  app.add_option("--pair-column", f.pair_column, "The second text of a pair");
  app.add_option("--label-column", f.label_columns, "By default `label`; several for as many labels a text");
  app.add_option("--task", f.task, "By default that of a head with these outputs, or what the labels suit")
      ->check(CLI::IsMember(task_names));
  app.add_option("--group-column", f.group_column, "Report the metrics for each of its values too");
  app.add_option("--id-column", f.id_column, "Names the predictions; by default `id`, or else the row's number from 0");
  app.add_option("--max-length", f.max_length, "Tokens to keep of each text; by default 128")->check(positive);
  app.add_flag("--class-weights", f.class_weights, "Weigh each class by the inverse of its frequency");
  describe_training(app, f);
  app.get_option("--lora")->excludes("--from-scratch");

  if (!parse(app, f, argc, argv)) return std::nullopt;
  if (!f.group_column.empty() && f.valid.empty() && f.valid_fraction == 0) {
    throw halfstep::Error("--group-column needs --valid or --valid-fraction");
  }
  return f;
}

}  // namespace classify_text
