#include <halfstep/io/json.hpp>
#include <halfstep/text.hpp>
#include <support/device.hpp>

namespace halfstep::test::text_configs_cases {
namespace {

/// Reads a config.json of the architecture with these settings.
template <class Config>
Config read(const std::string& settings) {
  const TemporaryFolder folder;
  detail::Json json = detail::Json::parse("{" + settings + "}");
  json["model_type"] = Config::model_types[0];
  write_file(folder / "config.json", json.dump());
  return read_config<Config>(folder.path());
}

template <class Config>
std::string text_of(const Config& config) {
  return detail::config_text(detail::any_config(config), detail::HeadKind::none);
}

template <class Config>
void check_round_trip(const Config& config) {
  const std::string text = text_of(config);
  CHECK(text_of(read<Config>(text.substr(1, text.rfind('}') - 1))) == text);
}

}  // namespace

TEST_CASE("ModernBERT's settings are read as transformers 4 and 5 write them") {
  const auto older = read<ModernBertConfig>(R"("num_hidden_layers": 3, "global_attn_every_n_layers": 2,
      "global_rope_theta": 5000.0, "local_rope_theta": 40.0, "local_attention": 10, "eos_token_id": 7)");
  const auto newer = read<ModernBertConfig>(R"("num_hidden_layers": 3, "local_attention": 10, "eos_token_id": 7,
      "layer_types": ["full_attention", "sliding_attention", "full_attention"],
      "rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 5000.0},
                          "sliding_attention": {"rope_type": "default", "rope_theta": 40.0}})");
  CHECK(text_of(older) == text_of(newer));
  CHECK(newer.global_every == 2);
  CHECK(newer.window == 5);
  CHECK(newer.global_rope_base == 5000);
  CHECK(newer.local_rope_base == 40);
  CHECK_FALSE(newer.mean_pooling);
  CHECK(detail::Json::parse(text_of(newer))["eos_token_id"] == 7);
  CHECK(read<ModernBertConfig>(R"("local_rope_theta": null)").local_rope_base == 160000);
  check_round_trip(newer);
  check_round_trip(ModernBertConfig());
  check_round_trip(MpnetConfig());
}

TEST_CASE("so are Llama's") {
  const std::string scaling = R"("rope_type": "llama3", "factor": 32.0, "low_freq_factor": 2.0, "high_freq_factor": 3.0,
                                 "original_max_position_embeddings": 64)";
  const auto older = read<LlamaConfig>(R"("rope_theta": 500000.0, "rope_scaling": {)" + scaling + "}");
  const auto newer = read<LlamaConfig>(R"("rope_parameters": {"rope_theta": 500000.0, )" + scaling + "}");
  CHECK(text_of(older) == text_of(newer));
  CHECK(newer.describe().shapeless_settings.at("rope_scaling") == "by 32 from 2 to 3 turns in 64");
  CHECK(newer.rope_base == 500000);
  CHECK(newer.key_heads == 32);
  CHECK_FALSE(newer.tied_head);
  check_round_trip(newer);
  check_round_trip(LlamaConfig());
}

TEST_CASE("a decoder without a padding token takes the one that ends a text, unless it is a trained classifier") {
  CHECK(read<LlamaConfig>(R"("eos_token_id": [7, 8])").padding_id == 7);
  CHECK(read<LlamaConfig>(R"("eos_token_id": 7, "pad_token_id": -1)").padding_id == 7);
  CHECK(read<LlamaConfig>(R"("eos_token_id": 7, "pad_token_id": 0)").padding_id == 0);
  CHECK_FALSE(
      read<LlamaConfig>(R"("eos_token_id": 7, "architectures": ["LlamaForSequenceClassification"])").padding_id);
}

TEST_CASE("what we do not compute is refused by name, from config.json alone") {
  CHECK_ERROR(read<LlamaConfig>(R"("rope_scaling": {"type": "dynamic"})"), "rope_scaling.type", "dynamic",
              "not supported");
  CHECK_ERROR(read<LlamaConfig>(R"("rope_parameters": {"rope_type": "yarn"})"), "rope_parameters.rope_type", "yarn");
  CHECK_ERROR(read<LlamaConfig>(R"("rope_scaling": {"rope_type": "llama3", "factor": 0})"), "positive factor");
  CHECK_ERROR(read<LlamaConfig>(R"("rope_scaling": 2)"), "rope_scaling", "expected an object");
  CHECK_ERROR(read<LlamaConfig>(R"("partial_rotary_factor": 0.5)"), "partial_rotary_factor");
  CHECK_ERROR(read<LlamaConfig>(R"("num_key_value_heads": 5)"), "num_key_value_heads", "32 heads");
  CHECK_ERROR(read<LlamaConfig>(R"("head_dim": 7)"), "head_dim", "even");
  CHECK_ERROR(read<LlamaConfig>(R"("rope_theta": -1)"), "rope_theta", "positive");
  CHECK_ERROR(read<LlamaConfig>(R"("quantization_config": {"bits": 4})"), "quantization_config");
  CHECK_ERROR(read<LlamaConfig>(R"("num_hidden_layers": 1001)"), "num_hidden_layers", "above the limit");
  CHECK_ERROR(
      read<ModernBertConfig>(R"("num_hidden_layers": 2, "layer_types": ["sliding_attention", "full_attention"])"),
      "layer_types");
  CHECK_ERROR(read<ModernBertConfig>(R"("layer_types": [])"), "layer_types", "22 layers");
  CHECK_ERROR(read<ModernBertConfig>(R"("rope_parameters": {"full_attention": {"rope_type": "linear"}})"), "linear");
  CHECK_ERROR(read<ModernBertConfig>(R"("classifier_pooling": "max")"), "classifier_pooling");
  CHECK_ERROR(read<ModernBertConfig>(R"("hidden_activation": "mish")"), "hidden_activation", "mish");
  CHECK_ERROR(read<ModernBertConfig>(R"("num_attention_heads": 7)"), "num_attention_heads", "768");
  CHECK_ERROR(read<MpnetConfig>(R"("relative_attention_num_buckets": 64)"), "relative_attention_num_buckets");
  CHECK_ERROR(read_bert_config(data_path("tiny-llama")), "'llama'", "this type of config");
}

TEST_CASE("ModernBERT's two heads, whose last layers have one name, are not taken for each other") {
  ModernBertConfig config = read_config<ModernBertConfig>(data_path("tiny-modernbert-reader"));
  CHECK(config.labels.empty());
  CHECK(config.span_head.has_value());
  CHECK_FALSE(read_config<ModernBertConfig>(data_path("tiny-modernbert")).span_head.has_value());
  config.labels = {"LABEL_0", "LABEL_1"};
  ModernBertClassifier<Fp32> model(config);
  CHECK(load_pretrained(make_context(), model, data_path("tiny-modernbert-reader")).fresh ==
        std::vector<std::string>{"classifier.weight", "classifier.bias"});
}

TEST_CASE("a language model is saved with its head, which grows with the vocabulary, and opens again") {
  for (const char* name : {"tiny-llama-tied", "tiny-llama-3"}) {
    const auto context = make_context();
    const auto tokenizer = Tokenizer::load(data_path(name)).with_special_tokens({"<a>", "<b>", "<c>", "<d>"});
    auto config = read_config<LlamaConfig>(data_path(name));
    REQUIRE(tokenizer.size() > config.vocabulary);
    config.vocabulary = tokenizer.size();
    LlamaLanguageModel<Fp32> model(config);
    CHECK(load_pretrained(context, model, data_path(name)).fresh.empty());
    const TemporaryFolder folder;
    save_pretrained(model, tokenizer, folder.path());
    CHECK(detail::read_json(folder / "config.json")["architectures"][0] == "LlamaForCausalLM");

    LlamaLanguageModel<Fp32> again(read_config<LlamaConfig>(folder.path()));
    CHECK(load_pretrained(context, again, folder.path()).unused.empty());
    const TokenBatch batch(context, {tokenizer.encode("a b<d> c").ids});
    CHECK(again(batch).to_vector() == model(batch).to_vector());
  }
}

TEST_CASE("TextClassifier opens each architecture, and gives a decoder a token for an empty text") {
  for (const char* name : {"tiny-modernbert", "tiny-mpnet", "tiny-llama"}) {
    const TextClassifier<Fp32> classifier(data_path(name).string());
    const HostTensor<float> scores = classifier({"a b c", ""});
    CHECK(scores.shape == Shape{2, 5});
    CHECK(relative_error(classifier({"a b c"}).values, Values(scores.values.begin(), scores.values.begin() + 5)) <=
          bound<Fp32>(8));
  }
}

}  // namespace halfstep::test::text_configs_cases
