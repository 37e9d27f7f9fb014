// These download public models, so they run only when HALFSTEP_TEST_HUB is set; the largest, only when it is "all".
#include <halfstep/text.hpp>
#include <support/device.hpp>

namespace halfstep::test::real_models_cases {
namespace {

bool hub_allowed() { return std::getenv("HALFSTEP_TEST_HUB") != nullptr; }
bool large_allowed() { return hub_allowed() && std::getenv("HALFSTEP_TEST_HUB") == std::string("all"); }

/// As for the tiny models: each layer stores a value 8 times, and the terms of its longest sum have independent errors.
template <class P>
double forward_bound(Index layers, Index terms) {
  return std::sqrt(6.0 + 8 * static_cast<double>(layers)) * bound<P>(1, std::sqrt(terms));
}

/// This model magnifies roundings more than that bound allows for, in PyTorch too. So in bf16 it is held to PyTorch's
/// recorded error.
const std::string sensitive_model = "FacebookAI/xlm-roberta-large";

template <class P>
void check_encoder(const std::string& name, bool pooler) {
  const auto folder = fetch_model(name);
  const Context<Cpu> context({.inference = true});
  Bert<P> model(read_bert_config(folder), {.pooler = pooler});
  CHECK(load_pretrained(context, model, folder).fresh.empty());
  const auto tokenizer = Tokenizer::load(folder);
  TokenBatch<>::Sequences ids;
  for (const char* text :
       {"Half the bits, twice the speed?", "Un café, s'il vous plaît.", "The gradient underflowed at step 4096."}) {
    ids.push_back(tokenizer.encode(text).ids);
  }
  const TokenBatch batch(context, ids);
  const auto check = [&](const std::string& part, const Activation<P>& output) {
    const double error = relative_error(output.to_vector(), reference("real-models", name + "." + part).values);
    MESSAGE(name, " in ", precision_name<P>(), ", relative error of ", part, ": ", error);
    if (std::is_same_v<P, Bf16> && name == sensitive_model && part == "tokens") {
      CHECK(error <= reference("real-models", name + ".bf16_error").values[0]);
    } else {
      CHECK(error <= forward_bound<P>(model.config().layers, model.config().feed_forward));
    }
  };
  check("tokens", slice(model(batch), 1, 0, 64));
  if (pooler) check("pooled", model.pooled(batch));
}

/// For each of a few batches of sentences, a sample of a classifier's gradients, without dropout.
template <class P>
std::vector<Values> gradients_on_sentences(const std::string& name) {
  constexpr Index batches = 32;
  constexpr Index batch = 2;
  const auto folder = fetch_model(name);
  BertConfig config = read_bert_config(folder);
  config.labels = {"no", "yes"};
  config.dropout = 0;
  config.attention_dropout = 0;
  config.classifier_dropout = 0;
  const Context<Cpu> context({.seed = 1});
  BertClassifier<P> model(config);
  load_pretrained(context, model, folder);
  // Reading all gradients would take longer than finding them.
  freeze(model, {"*embeddings*", "*dense.weight", "*key.weight", "*value.weight"});
  Sgd optimizer(model, {.lr = 0});
  NoScaler scaler;
  const auto tokenizer = Tokenizer::load(folder);
  const std::vector<std::string> texts = Table::read("examples/data/train.csv").column("text");
  std::vector<Values> samples(batches);
  for (Index i = 0; i < batches; ++i) {
    TokenBatch<>::Sequences ids;
    std::vector<int> labels;
    for (Index row = i * batch; row < (i + 1) * batch; ++row) {
      ids.push_back(tokenizer.encode(texts[row]).ids);
      labels.push_back(row % 3 == 0 ? 1 : 0);
    }
    scaler.backward(cross_entropy(model(TokenBatch(context, ids)), labels));
    for_each_parameter(model, [&](const std::string& /*path*/, auto& parameter) {
      if (parameter.frozen()) return;
      for (const double gradient : every(29, parameter.gradient())) samples[i].push_back(gradient);
    });
    scaler.step(optimizer);
  }
  return samples;
}

/// The batches' relative errors differ severalfold, so this is their geometric mean.
template <class P>
double gradient_error(const std::string& name, const std::vector<Values>& exact) {
  const std::vector<Values> own = gradients_on_sentences<P>(name);
  double logarithms = 0;
  for (std::size_t i = 0; i < own.size(); ++i) logarithms += std::log(relative_error(own[i], exact[i]));
  const double mean = std::exp(logarithms / static_cast<double>(own.size()));
  MESSAGE(name, " in ", precision_name<P>(), ", relative error of the gradient: ", mean);
  return mean;
}

/// A short text, and then long ones: several times ModernBERT's window, and MPNet's largest distance.
TokenBatch<>::Sequences short_and_long(const Tokenizer& tokenizer, int long_texts) {
  TokenBatch<>::Sequences ids{tokenizer.encode("Un café, s'il vous plaît:  4096 bits.").ids};
  for (int first_step = 0; first_step < long_texts; ++first_step) {
    std::string text;
    for (int i = 0; i < 24; ++i)
      text += detail::message(i > 0 ? " " : "", "Step ", first_step + i * i, " overflowed, so its scale halved.");
    ids.push_back(tokenizer.encode(text).ids);
  }
  return ids;
}

/// The median error, over the root mean square of the exact values.
double typical_error(const Values& values, const Values& exact) {
  REQUIRE(values.size() == exact.size());
  Values errors;
  double squares = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    errors.push_back(std::abs(values[i] - exact[i]));
    squares += exact[i] * exact[i];
  }
  std::sort(errors.begin(), errors.end());
  return errors[(errors.size() - 1) / 2] / std::sqrt(squares / static_cast<double>(exact.size()));
}

/// In 16 bits a few of ModernBERT's tokens are out by half their size, in PyTorch too, and a rounding decides which.
/// So there the median error is held to PyTorch's in the same type, and only fp32 answers for every value.
/// Such a token can also raise the median of its whole text by half, so ModernBERT's is taken over several texts.
template <class P, class Config, class Model>
void check_on_long_text(const std::string& name, int long_texts = 1) {
  const auto expected = [&](const char* part) { return reference("real-text-models", name + part).values; };
  const auto folder = fetch_text_model(name);
  const Context<Cpu> context({.inference = true});
  Model model(read_config<Config>(folder));
  CHECK(load_pretrained(context, model, folder).fresh.empty());
  const auto ids = short_and_long(Tokenizer::load(folder), long_texts);
  const TokenBatch batch(context, ids);
  REQUIRE(detail::convert_all<double>(batch.ids().values()) == expected(".ids"));
  constexpr bool is_wide = std::is_same_v<P, Fp32>;
  const double allowed = is_wide ? 1e-4 : 1.25 * expected(std::is_same_v<P, Fp16> ? ".fp16_error" : ".bf16_error")[0];
  Activation<P> tokens;
  if constexpr (std::is_same_v<Config, LlamaConfig>) {
    tokens = model.decoder(batch);
    const Values loss{model.next_token_loss(TokenBatch(context, {ids[1]})).value()};
    // Each layer rounds the residual stream, and those errors add up as a random walk does.
    CHECK(relative_error(loss, expected(".loss")) <= (is_wide ? allowed : bound<P>(std::sqrt(model.config().layers))));
  } else {
    tokens = model(batch);
  }
  const Values sample = detail::convert_all<double>(every(97, tokens.to_vector()));
  const double error =
      is_wide ? relative_error(sample, expected(".tokens")) : typical_error(sample, expected(".tokens"));
  MESSAGE(name, " in ", precision_name<P>(), ", relative error: ", error, ", allowed: ", allowed);
  CHECK(error <= allowed);
}

}  // namespace

TEST_CASE_TEMPLATE("ModernBERT, MPNet and SmolLM2 give the outputs of transformers on a long text" *
                       doctest::skip(!hub_allowed()),
                   P, Fp32, Fp16, Bf16, Int16) {
  check_on_long_text<P, ModernBertConfig, ModernBert<P>>("answerdotai/ModernBERT-base", /*long_texts=*/5);
  check_on_long_text<P, MpnetConfig, Mpnet<P>>("sentence-transformers/all-mpnet-base-v2");
  check_on_long_text<P, LlamaConfig, LlamaLanguageModel<P>>("HuggingFaceTB/SmolLM2-135M");
}

TEST_CASE("on real encoders, int16's gradient is about as near to fp32's as bf16's" * doctest::skip(!hub_allowed())) {
  for (const std::string name : {"google-bert/bert-base-uncased", "FacebookAI/roberta-base"}) {
    const std::vector<Values> exact = gradients_on_sentences<Fp32>(name);
    CHECK(gradient_error<Int16>(name, exact) <= 1.25 * gradient_error<Bf16>(name, exact));
  }
}

TEST_CASE_TEMPLATE("real encoders give the outputs of transformers" * doctest::skip(!hub_allowed()), P, Fp32, Fp16,
                   Bf16) {
  check_encoder<P>("google-bert/bert-base-uncased", true);
  check_encoder<P>("google-bert/bert-base-multilingual-cased", true);
  check_encoder<P>("FacebookAI/roberta-base", false);
  check_encoder<P>("FacebookAI/xlm-roberta-base", true);
}

TEST_CASE_TEMPLATE("so do the large ones" * doctest::skip(!large_allowed()), P, Fp32, Fp16, Bf16) {
  check_encoder<P>("google-bert/bert-base-cased", true);
  check_encoder<P>("google-bert/bert-large-uncased", true);
  check_encoder<P>("FacebookAI/roberta-large", false);
  check_encoder<P>(sensitive_model, true);
}

TEST_CASE("the fine-tuned DistilBERT scores on SST-2 what it does in transformers" *
          doctest::skip(!hub_allowed() || !shared_data())) {
  const auto table = Table::read(*shared_data() / "sst2/dev.csv");
  const auto scores =
      TextClassifier<Fp32>("distilbert/distilbert-base-uncased-finetuned-sst-2-english")(table.column("text"));
  std::vector<std::int32_t> labels;
  Values positive;
  for (const std::string& label : table.column("label")) {
    positive.push_back(scores.values[2 * labels.size() + 1]);
    labels.push_back(std::stoi(label));
  }
  CHECK(accuracy(scores, labels) == reference("real-models", "sst2.correct").values[0] / 872);
  CHECK(relative_error(positive, reference("real-models", "sst2.positive").values) <= forward_bound<Fp32>(6, 3072));
}

}  // namespace halfstep::test::real_models_cases
