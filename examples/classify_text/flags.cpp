#include "flags.hpp"

#include "../support/command_line.hpp"

namespace classify_text {

std::optional<Flags> parse_flags(int argc, char** argv) {
  Flags f;
  CLI::App app("Fine-tunes BERT or one of its relatives to classify texts.");
  describe_inputs(app, f, "CSV, TSV, JSON Lines or TFRecord");
  app.get_option("--precision")->description("By default bf16, or fp32 for a regression without --train");
  app.add_flag("--from-scratch", f.from_scratch, "Train a small new model and vocabulary")
      ->excludes("--model")
      ->needs("--train");
  app.add_option("--text-column", f.text_column,
                 "By default the obvious one. Any column may be 'one|other', for files that differ");
  app.add_option("--pair-column", f.pair_column, "The second text of a pair");
  app.add_option("--label-column", f.label_columns, "By default the obvious one; several for as many labels a text");
  app.add_flag("--exact-labels", f.exact_labels, "Keep apart labels that differ only in case, or as 1 and 1.0");
  std::string delimiter;
  app.add_option("--delimiter", delimiter, "One character, or `tab`; by default found from each file");
  app.add_option("--quotes", f.quotes, "no if quotes in the files are text, yes if they enclose fields");
  app.add_flag("--skip-faulty", f.skip_faulty, "Leave out labelled rows that cannot be used, and count them");
  app.add_option("--task", f.task, "By default that of a head with these outputs, or what the labels suit")
      ->check(CLI::IsMember(task_names));
  app.add_option("--group-column", f.group_column, "Report the metrics for each of its values too");
  app.add_option("--id-column", f.id_column, "Names the predictions; by default `id`, or else the row's number from 0");
  app.add_option("--max-length", f.max_length, "Tokens to keep of each text; by default 128")->check(positive);
  app.add_flag("--class-weights", f.class_weights, "Weigh each class by the inverse of its frequency");
  describe_text_training(app, f);
  app.get_option("--lora")->excludes("--from-scratch");

  if (!parse(app, f, argc, argv)) return std::nullopt;
  if (delimiter == "tab" || delimiter == "\\t") delimiter = "\t";
  if (delimiter.size() > 1 || delimiter.find_first_of("\"\r\n") == 0)
    throw halfstep::Error("--delimiter must be `tab`, or one character that is no quote or line end");
  f.delimiter = delimiter[0];
  if (!f.group_column.empty() && f.valid.empty() && f.valid_fraction == 0) {
    throw halfstep::Error("--group-column needs --valid or --valid-fraction");
  }
  return f;
}

}  // namespace classify_text
