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

}  // namespace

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
