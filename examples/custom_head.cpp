// A head of one's own on a pretrained encoder, trained with warm-up, reduce-on-plateau and early stopping.
// usage: custom_head train FOLDER [MODEL]    learns from examples/data which messages are praise, and saves in FOLDER
//        custom_head score FOLDER TEXT...    loads that again
#include <halfstep/text.hpp>

#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<hs::half, float>;

struct Head {
  hs::Linear<P> hidden;
  hs::BatchNorm<P> norm{64};
  hs::Dropout dropout{0.2};
  hs::Linear<P> narrow{64, 16, {.activation = hs::Nonlinearity::relu}}, output{16, 1};

  explicit Head(hs::Index width) : hidden(width, 64) {}
  auto operator()(const hs::Activation<P>& x) const { return output(narrow(dropout(hs::relu(norm(hidden(x)))))); }
  void visit(auto&& f) { f("hidden", hidden), f("norm", norm), f("narrow", narrow), f("output", output); }
};

struct Model {
  hs::Bert<P> encoder;
  Head head;

  explicit Model(const hs::BertConfig& config) : encoder(config, {.pooler = false}), head(config.width) {}

  // The loss starts from logits: in half, sigmoid(12) is already exactly 1.
  auto logits(const hs::TokenBatch<>& texts) const { return head(hs::mean_pool(encoder(texts))); }
  float probability(const hs::Context<>& context, const hs::Encoding& text) const {
    return hs::sigmoid(logits({context, {text.ids}, {text.type_ids}})).to_vector()[0];
  }
  void visit(auto&& f) { f("encoder", encoder), f("head", head); }
};

hs::TextDataset read(const char* file, const hs::Tokenizer& tokenizer, hs::Index max_length) {
  const auto table = hs::Table::read(file);
  const std::vector<std::string>& labels = table.column("label");
  hs::HostTensor<float> targets{{std::ssize(labels), 1}};
  for (const std::string& label : labels) targets.values.push_back(label == "praise" ? 1 : 0);
  return {tokenizer.encode_batch(table.column("text"), {.max_length = max_length}), targets};
}

void train(const std::filesystem::path& folder, const std::string& name) {
  const hs::Context<> context({.seed = 1, .log = [](std::string_view line) { std::cerr << line << '\n'; }});
  const auto pretrained = hs::fetch_text_model(name);
  const auto tokenizer = hs::Tokenizer::load(pretrained);
  Model model(hs::read_bert_config(pretrained));
  hs::load_pretrained(context, model.encoder, pretrained);
  context.initialize(model);  // Only the head has no values yet.

  const hs::Index length = model.encoder.config().max_tokens();
  const auto data = read("examples/data/train.csv", tokenizer, length);
  const auto valid = read("examples/data/valid.csv", tokenizer, length);
  const auto all_valid = valid.batch(hs::shuffled_order(valid.size(), 0, 0));
  const auto loss = [&](const hs::TextDataset::Batch& batch) {
    return hs::binary_cross_entropy(model.logits({context, batch.ids, batch.type_ids}), batch.targets);
  };
  const auto evaluate = [&] { return hs::Metrics{{"valid_loss", loss(all_valid).value()}}; };

  // The new head learns faster than the encoder, and the warm-up keeps its first noise from unsettling that.
  hs::AdamW optimizer(model, {.lr = 1e-4,
                              .decay_vectors = false,
                              .clip_norm = 1,
                              .schedule = {.warmup_steps = 10},
                              .groups = {{.match = {"head"}, .lr = 1e-2}}});
  hs::LossScaler<P> scaler;
  hs::ReduceOnPlateau plateau(optimizer, hs::lowest("valid_loss"), {.factor = 0.3, .patience = 1, .min_change = 1e-3});
  hs::EarlyStopping stopping(model, hs::lowest("valid_loss"), {.patience = 4, .min_change = 1e-3});
  // BatchNorm cannot train on a last batch of one, and a very short one would unsettle its statistics.
  hs::Trainer trainer(context, optimizer, scaler, {.epochs = 50, .evaluate = evaluate, .drop_last = true});
  const hs::Progress end = trainer.fit(data, loss, hs::ProgressBar(), plateau, stopping);

  // The model now has the weights and the running statistics of its best epoch.
  hs::save_pretrained(model.encoder, tokenizer, folder);
  hs::save_weights(model.head, folder / "head.safetensors");
  const auto mode = context.evaluation();
  std::cout << "kept epoch " << stopping.best_epoch() << " of " << end.epoch << ", whose valid_loss is "
            << evaluate()[0].second << '\n';
  std::cout << model.probability(context, tokenizer.encode("Thank you!")) << " Thank you!\n";
}

void score(const std::filesystem::path& folder, const std::vector<std::string>& texts) {
  const hs::Context<> context({.inference = true});
  const auto tokenizer = hs::Tokenizer::load(folder);
  Model model(hs::read_bert_config(folder));
  hs::load_pretrained(context, model.encoder, folder);
  hs::load_weights(context, model.head, folder / "head.safetensors");
  for (const std::string& text : texts) {
    const hs::Encoding tokens = tokenizer.encode(text, {.max_length = model.encoder.config().max_tokens()});
    std::cout << model.probability(context, tokens) << ' ' << text << '\n';
  }
}

int main(int argc, char** argv) try {
  const std::string command = argc > 2 ? argv[1] : "";
  if (command == "train") {
    train(argv[2], argc > 3 ? argv[3] : "sentence-transformers/all-MiniLM-L6-v2");
  } else if (command == "score") {
    score(argv[2], {argv + 3, argv + argc});
  } else {
    throw hs::Error("usage: custom_head train FOLDER [MODEL], or custom_head score FOLDER TEXT...");
  }
} catch (const hs::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
