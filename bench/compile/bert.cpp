// A whole fine-tune, from the hub to a saved model, for times.py to compile.
#include <halfstep/text.hpp>

namespace hs = halfstep;

#ifndef HALFSTEP_BENCH_TYPE
#define HALFSTEP_BENCH_TYPE hs::half
#endif

int main() {
  using P = hs::Precision<HALFSTEP_BENCH_TYPE>;
  const hs::Context<hs::Cpu> context({.seed = 1});
  const auto folder = hs::fetch_model("google-bert/bert-base-uncased");
  const auto tokenizer = hs::Tokenizer::load(folder);
  hs::BertConfig config = hs::read_bert_config(folder);
  config.labels = {"negative", "positive"};
  hs::BertClassifier<P> model(config);
  hs::load_pretrained(context, model, folder);

  const hs::TextDataset data(tokenizer, {"A dull film.", "A fine film."}, {0, 1}, {.max_length = 128});
  hs::AdamW optimizer(model, {.lr = 2e-5, .clip_norm = 1});
  hs::LossScaler<P> scaler;
  hs::Trainer(context, optimizer, scaler).fit(data, [&](const hs::TextDataset::Batch& batch) {
    return hs::cross_entropy(model(hs::TokenBatch(context, batch.ids)), batch.labels);
  });
  hs::save_pretrained(model, tokenizer, "my-model");
}
