// Fine-tunes a model, named by its folder or on the hub, in bf16. The tables have the columns `text` and `label`.
// usage: fine_tune MODEL TRAIN VALID EPOCHS RATE
#include <halfstep/text.hpp>

#include <algorithm>
#include <iostream>
#include <set>

namespace hs = halfstep;
using P = hs::Precision<hs::bfloat16, float>;

hs::TextDataset encode(const hs::Table& table, const hs::Tokenizer& tokenizer, const hs::BertConfig& config) {
  std::vector<std::int32_t> classes;
  for (const std::string& label : table.column("label")) {
    const auto found = std::find(config.labels.begin(), config.labels.end(), label);
    if (found == config.labels.end()) throw hs::Error("no training text has the label " + label);
    classes.push_back(static_cast<std::int32_t>(found - config.labels.begin()));
  }
  return {tokenizer, table.column("text"), classes, {.max_length = std::min<hs::Index>(128, config.max_tokens())}};
}

int main(int argc, char** argv) try {
  if (argc != 6) throw hs::Error("usage: fine_tune MODEL TRAIN VALID EPOCHS RATE");
  const hs::TrainerOptions options{.epochs = std::stoi(argv[4]), .batch = 32};
  const double rate = std::stod(argv[5]);
  const auto table = hs::Table::read(argv[2]);
  const std::vector<std::string> column = table.column("label");
  const std::set<std::string> labels(column.begin(), column.end());

  const auto folder = hs::fetch_model(argv[1]);
  const auto tokenizer = hs::Tokenizer::load(folder);
  hs::BertConfig config = hs::read_bert_config(folder);
  config.labels.assign(labels.begin(), labels.end());
  config.problem = hs::Problem::single_label;
  const hs::TextDataset train = encode(table, tokenizer, config);
  const hs::TextDataset valid = encode(hs::Table::read(argv[3]), tokenizer, config);

  const hs::Context<hs::Cpu> context({.seed = 1, .log = [](std::string_view line) { std::cerr << line << '\n'; }});
  hs::BertClassifier<P> model(config);
  hs::load_pretrained(context, model, folder);
  const hs::Index steps = hs::total_steps(options, train.size());
  hs::AdamW optimizer(
      model, {.lr = rate, .decay_vectors = false, .clip_norm = 1, .schedule = {steps / 10, steps, hs::Decay::linear}});
  hs::LossScaler<P> scaler;
  const auto loss = [&](const hs::TextDataset::Batch& batch) {
    return hs::cross_entropy(model(hs::TokenBatch(context, batch.ids, batch.type_ids)), batch.labels);
  };
  hs::Trainer trainer(context, optimizer, scaler, options);
  const hs::Progress end = trainer.fit(train, loss, hs::ProgressBar());

  std::cout << "{\"accuracy\":" << hs::accuracy(hs::predict(context, model, valid), valid.labels())
            << ",\"examples_per_second\":" << end.examples_per_second() << "}\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
