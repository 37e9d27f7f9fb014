#include <halfstep/io/json.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/safetensors.hpp>
#include <halfstep/text.hpp>
#include <support/device.hpp>

#include <thread>

namespace halfstep::test::pretrained_cases {
namespace {

namespace fs = std::filesystem;

/// A copy of the tiny BERT whose tensors are stored as `rename` says; an empty name drops one.
struct Variant : TemporaryFolder {
  explicit Variant(const std::function<std::string(std::string)>& rename = std::identity{}) {
    fs::copy(data_path("tiny-bert"), path());
    const detail::TensorArchive archive(data_path("tiny-bert"));
    std::vector<detail::TensorToWrite> tensors{{"bert.embeddings.position_ids", {1, 40}, "I64", [](const auto& write) {
                                                  write(std::vector<std::byte>(320));
                                                }}};
    for (const std::string& name : archive.names()) {
      if (rename(name).empty()) continue;
      tensors.push_back({rename(name), archive.shape(name), "F32", [&archive, name](const auto& write) {
                           const auto& shape = archive.shape(name);
                           std::vector<float> values(
                               std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies{}));
                           archive.read(name, 0, std::span(values));
                           write(std::as_bytes(std::span(values)));
                         }});
    }
    detail::write_safetensors(path() / "model.safetensors", tensors);
  }

  void set(const char* key, const detail::Json& value) const {
    auto config = detail::read_json(path() / "config.json");
    config[key] = value;
    write_file(path() / "config.json", config.dump());
  }
};

std::pair<Values, LoadReport> load(const fs::path& folder, const std::vector<std::string>& labels = {}) {
  BertConfig config = read_bert_config(folder);
  if (!labels.empty()) config.labels = labels;
  BertClassifier<Fp32> model(config);
  const LoadReport report = load_pretrained(make_context(), model, folder);
  return {weights_of(model), report};
}

template <class P>
struct Tied {
  Embedding<P> table{5, 3};
  Linear<P> head{3, 2};
  std::vector<std::string> names{"input", "output"};
  void visit(auto&& f) {
    for (const std::string& name : names) f(name, table);
    f("head", head);
  }
};

}  // namespace

TEST_CASE("old norm names, a missing prefix and position_ids give the same model") {
  const Variant old([](std::string name) {
    if (name.ends_with("LayerNorm.weight")) return name.replace(name.size() - 6, 6, "gamma");
    return name.ends_with("LayerNorm.bias") ? name.replace(name.size() - 4, 4, "beta") : name;
  });
  const Variant bare([](const std::string& name) { return name.starts_with("bert.") ? name.substr(5) : name; });
  for (const Variant* variant : {&old, &bare}) {
    const auto [weights, report] = load(variant->path());
    CHECK(weights == load(data_path("tiny-bert")).first);
    CHECK(report.fresh.empty());
    CHECK(report.unused.empty());
  }
}

TEST_CASE("a missing encoder tensor is an error, and a new head is reported") {
  const auto without = [](const char* part) {
    return [=](const std::string& name) { return name.find(part) == std::string::npos ? name : ""; };
  };
  CHECK_ERROR(load(Variant(without("layer.1.output.dense.bias")).path()), "model.safetensors",
              "'bert.encoder.layer.1.output.dense.bias' is missing");
  const Variant headless(without("classifier"));
  CHECK_ERROR(load(headless.path()), "'classifier.weight' is missing");
  headless.set("architectures", nullptr);
  CHECK(read_bert_config(headless.path()).labels.empty());
  headless.set("architectures", {"BertModel"});
  const std::vector<std::string> head{"classifier.weight", "classifier.bias"};
  CHECK(load(headless.path(), {"x", "y"}).second.fresh == head);
  CHECK_ERROR(TextClassifier<Fp32>(headless.path().string()), "fine-tune it first");

  // A head of the same size for other classes is not reused.
  std::string said;
  BertConfig config = read_bert_config(data_path("tiny-bert"));
  config.labels = {"a", "b", "c", "d", "e"};
  BertClassifier<Fp32> model(config);
  CHECK(load_pretrained(Context({.log = [&](std::string_view line) { said += line; }}), model, data_path("tiny-bert"))
            .fresh == head);
  CHECK(said.find("New, and so untrained: classifier.weight, classifier.bias") != std::string::npos);
}

TEST_CASE("a tied pair may be stored under either name") {
  const TemporaryFolder folder;
  for (const char* stored : {"input", "output"}) {
    Tied<Fp32> saved{.names = {stored}}, loaded;
    make_context(1).initialize(saved);
    save_weights(saved, folder / "tied.safetensors");
    CHECK(load_weights(make_context(2), loaded, folder / "tied.safetensors").unused.empty());
    CHECK(loaded.table.weight.values() == saved.table.weight.values());
  }
}

TEST_CASE_TEMPLATE("any model saves its master weights, and a failed load changes nothing", P, Fp16, PureBf16, Fp64) {
  const TemporaryFolder folder;
  const auto context = make_context(2);
  Tied<P> saved, loaded, other{.head = {3, 4}};
  make_context(1).initialize(saved);
  save_weights(saved, folder / "new/weights.safetensors");
  load_weights(context, loaded, folder / "new/weights.safetensors");
  CHECK(weights_of(loaded) == weights_of(saved));
  context.initialize(other);
  const Values before = weights_of(other);
  CHECK_ERROR(load_weights(context, other, folder / "new/weights.safetensors"), "'head.weight'", "[2, 3]", "[4, 3]");
  CHECK(weights_of(other) == before);
}

TEST_CASE("weights from an F16 file train with the policy's state") {
  const TemporaryFolder folder;
  detail::write_safetensors(folder / "half.safetensors",
                            {{"x.0", {2}, "F16", [](const auto& write) {
                                write(std::vector{std::byte{0}, std::byte{0x3C}, std::byte{0}, std::byte{0x3C}});
                              }}});
  Leaves<Fp16> x(Values{0, 0});
  load_weights(x.context, x, folder / "half.safetensors");
  AdamW optimizer(x, {.weight_decay = 0});
  x.x[0].assign_gradient({1e-4, 0});
  LossScaler<Fp16>().step(optimizer);
  CHECK(relative_error(weights_of(x), {1 - 1e-3 / (1 + 1e-4), 1}) <= bound<Fp16>(0, 2));
}

TEST_CASE("a saved model has the settings that transformers wrote, and loads again") {
  for (const char* name : {"tiny-bert", "tiny-distilbert", "tiny-roberta", "tiny-xlm-roberta", "tiny-xlnet"}) {
    const TemporaryFolder folder;
    BertClassifier<Fp16> model(read_bert_config(data_path(name)));
    load_pretrained(make_context(), model, data_path(name));
    save_pretrained(model, Tokenizer::load(data_path(name)), folder.path());
    CHECK(load(folder.path()).first == load(data_path(name)).first);
    CHECK(detail::TensorArchive(folder.path()).names() == detail::TensorArchive(data_path(name)).names());
    const auto theirs = detail::read_json(data_path(name) / "config.json"),
               ours = detail::read_json(folder / "config.json");
    for (const auto& setting : ours.items()) {
      INFO(setting.key());
      const std::set<std::string> may_differ{"classifier_dropout", "problem_type", "halfstep"};
      CHECK((may_differ.contains(setting.key()) || theirs.at(setting.key()) == setting.value()));
    }

    CHECK(ours.at("transformers_version") == theirs.at("transformers_version"));
    if (fs::exists(data_path(name) / "vocab.txt"))
      CHECK(read_file(folder / "vocab.txt") == read_file(data_path(name) / "vocab.txt"));

    save_pretrained(model.encoder, Tokenizer::load(data_path(name)), folder / "encoder");
    Bert<Fp32> encoder(read_bert_config(folder / "encoder"), {.pooler = name == std::string("tiny-bert")});
    CHECK(load_pretrained(make_context(), encoder, folder / "encoder").fresh.empty());
    CHECK(weights_of(encoder) == weights_of(model.encoder));
  }
}

TEST_CASE("what a configuration asks for is done or refused by name") {
  const auto with = [](const char* key, const detail::Json& value) {
    const Variant variant;
    variant.set(key, value);
    return load(variant.path());
  };
  CHECK_ERROR(with("model_type", "gpt2"), "config.json", "'gpt2'");
  CHECK_ERROR(with("hidden_act", "mish"), "hidden_act", "'mish'");
  CHECK_ERROR(with("position_embedding_type", "relative_key"), "\"relative_key\" is not supported");
  CHECK_ERROR(with("problem_type", "ranking"), "problem_type", "'ranking'");
  CHECK_ERROR(with("is_decoder", true), "is_decoder");
  CHECK_ERROR(with("hidden_size", "wide"), "hidden_size");
  CHECK_ERROR(with("num_attention_heads", 5), "5 heads");
  CHECK_ERROR(with("intermediate_size", 41), "intermediate.dense.weight", "[40, 64]", "[41, 64]");
  CHECK_ERROR(with("num_hidden_layers", 100000), "num_hidden_layers", "100000 layers are above the limit of 1000");
  CHECK(with("num_hidden_layers", 1).second.unused.size() == 16);

  BertConfig config = read_bert_config(data_path("tiny-bert"));
  config.heads = 1;
  Bert<Fp32> other(config);
  CHECK_ERROR(load_pretrained(make_context(), other, data_path("tiny-bert")), "heads", "config.json");
}

TEST_CASE("absurd numbers of layers, labels and positions are refused from config.json, in every family") {
  const auto read = [](const char* settings) {
    const TemporaryFolder folder;
    write_file(folder / "config.json", settings);
    return read_bert_config(folder.path());
  };
  CHECK(read(R"({"model_type": "bert", "num_hidden_layers": 1000})").layers == 1000);
  CHECK_ERROR(read(R"({"model_type": "distilbert", "n_layers": 1001})"), "n_layers", "above the limit");
  CHECK_ERROR(read(R"({"model_type": "xlnet", "n_layer": 1001})"), "n_layer", "above the limit");
  CHECK_ERROR(read(R"({"model_type": "roberta", "pad_token_id": 511})"), "pad_token_id", "none of the 512 positions");
  CHECK_ERROR(
      read(R"({"model_type": "bert", "architectures": ["BertForSequenceClassification"], "num_labels": 16000000})"),
      "num_labels", "above the limit");
}

TEST_CASE("a new model names a version of transformers only if that would warn without one") {
  const auto names_version = [](Index vocabulary) {
    return detail::config_text(detail::any_config(BertConfig{.vocabulary = vocabulary}), detail::HeadKind::none)
               .find("transformers_version") != std::string::npos;
  };
  CHECK_FALSE(names_version(100'000));
  CHECK(names_version(100'001));
}

TEST_CASE("an adapter names its task, and holds the whole of the modules that PEFT wraps for that") {
  const TemporaryFolder folder;
  BertConfig config = read_bert_config(data_path("tiny-roberta"));
  config.span_head = SpanHead{};
  const auto saved = [&](auto&& model, const char* adapted) {
    const auto context = make_context();
    load_pretrained(context, model, data_path("tiny-roberta"));
    freeze(model, {"*"});
    add_lora(model, {.match = {adapted}, .rank = 2});
    context.initialize(model);
    save_adapter(model, "base", folder.path());
    return detail::read_json(folder / detail::adapter_settings);
  };
  const detail::Json classifier = saved(BertClassifier<Fp32>(config), "*.query");
  CHECK(classifier["task_type"] == "SEQ_CLS");
  CHECK(classifier["modules_to_save"] == detail::Json::array({"classifier"}));
  CHECK(detail::TensorArchive(folder / detail::adapter_weights).contains("base_model.model.classifier.dense.bias"));
  CHECK_FALSE(saved(BertClassifier<Fp32>(config), "classifier.dense").contains("task_type"));
  CHECK(saved(BertAnswerer<Fp32>(config), "*.query")["task_type"] == "QUESTION_ANS");
  CHECK(saved(Bert<Fp32>(config, {.pooler = false}), "*.query")["task_type"] == "FEATURE_EXTRACTION");
}

TEST_CASE("XLNet's variants are refused by name") {
  for (const auto& [key, value] : std::vector<std::pair<const char*, detail::Json>>{{"attn_type", "uni"},
                                                                                    {"bi_data", true},
                                                                                    {"clamp_len", 8},
                                                                                    {"summary_type", "mean"},
                                                                                    {"summary_activation", nullptr},
                                                                                    {"d_head", 4}}) {
    const TemporaryFolder folder;
    detail::Json config = detail::read_json(data_path("tiny-xlnet") / "config.json");
    config[key] = value;
    write_file(folder / "config.json", config.dump());
    const char* name = key;
    CHECK_ERROR(read_bert_config(folder.path()), name, "supported");
  }
}

TEST_CASE("a span head is saved with its settings, and other answer types get a new layer") {
  const TemporaryFolder folder;
  BertConfig config = read_bert_config(data_path("tiny-xlnet"));
  CHECK_ERROR(BertAnswerer<Fp32>(config), "span_head");
  config.span_head = {true, {"none", "some"}};
  BertAnswerer<Fp32> saved(config);
  load_pretrained(make_context(), saved, data_path("tiny-xlnet"));
  save_pretrained(saved, Tokenizer::load(data_path("tiny-xlnet")), folder.path());
  CHECK(detail::read_json(folder / "config.json")["architectures"][0] == "XLNetForQuestionAnsweringSimple");
  CHECK(detail::read_json(folder / "tokenizer_config.json")["model_input_names"][1] == "token_type_ids");

  BertAnswerer<Fp32> loaded(read_bert_config(folder.path()));
  CHECK(loaded.config().span_head == config.span_head);
  CHECK(loaded.config().labels.empty());
  CHECK(load_pretrained(make_context(2), loaded, folder.path()).fresh.empty());
  CHECK(weights_of(loaded) == weights_of(saved));
  config.span_head->answer_types = {"none", "all"};
  BertAnswerer<Fp32> other(config);
  CHECK(load_pretrained(make_context(), other, folder.path()).fresh ==
        std::vector<std::string>{"answer_type.weight", "answer_type.bias"});

  // A file that claims the head must have it.
  fs::copy(data_path("tiny-xlnet") / "model.safetensors", folder.path(), fs::copy_options::overwrite_existing);
  BertAnswerer<Fp32> headless(config);
  CHECK_ERROR(load_pretrained(make_context(), headless, folder.path()), "'qa_outputs.weight' is missing");
}

TEST_CASE("a RoBERTa's head keeps its hidden layer for new labels, and its positions need its padding id") {
  CHECK(load(data_path("tiny-roberta"), {"x", "y"}).second.fresh ==
        std::vector<std::string>{"classifier.out_proj.weight", "classifier.out_proj.bias"});
  BertConfig config = read_bert_config(data_path("tiny-roberta"));
  Bert<Fp32> encoder(config);
  CHECK(load_pretrained(make_context(), encoder, data_path("tiny-roberta")).fresh.size() == 2);  // The pooler.
  config.padding_id = 0;
  Bert<Fp32> other(config);
  CHECK_ERROR(load_pretrained(make_context(), other, data_path("tiny-roberta")), "padding id 1");
}

TEST_CASE("added tokens start as the mean of the others, and are saved") {
  const Tokenizer tokenizer = Tokenizer::load(data_path("tiny-bert")).with_tokens({"half", "step"});
  BertConfig config = read_bert_config(data_path("tiny-bert"));
  config.vocabulary = tokenizer.size();
  BertClassifier<Fp16> model(config);
  load_pretrained(make_context(), model, data_path("tiny-bert"));
  const TemporaryFolder folder;
  save_pretrained(model, tokenizer, folder.path());

  std::vector<float> before(Index{57} * 64), after(Index{59} * 64);
  detail::TensorArchive(data_path("tiny-bert")).read("bert.embeddings.word_embeddings.weight", 0, std::span(before));
  detail::TensorArchive(folder.path()).read("bert.embeddings.word_embeddings.weight", 0, std::span(after));
  CHECK(std::equal(before.begin(), before.end(), after.begin()));
  Values means(128);
  for (std::size_t i = 0; i < before.size(); ++i) means[64 + i % 64] = means[i % 64] += before[i] / 57.0;
  CHECK(relative_error(std::span(after).last(128), means) <= roundoff<float>);
  CHECK(Tokenizer::load(folder.path()).encode("step").ids == std::vector{2, 58, 3});
  CHECK(TextClassifier<Fp32>(folder.path().string())({"a b"}).values ==
        TextClassifier<Fp32>(data_path("tiny-bert").string())({"a b"}).values);

  config.vocabulary = 50;
  Bert<Fp32> smaller(config);
  CHECK_ERROR(load_pretrained(make_context(), smaller, data_path("tiny-bert")), "[57, 64]", "[50, 64]");
}

TEST_CASE("scores follow the problem, and pairs have their token types") {
  const auto scores = [](const char* problem) {
    const Variant variant;
    variant.set("problem_type", problem);
    return TextClassifier<Fp32>(variant.path().string())({"a b"}, {"c"}).values;
  };
  const Context<Cpu> context({.inference = true});
  BertClassifier<Fp32> model(read_bert_config(data_path("tiny-bert")));
  load_pretrained(context, model, data_path("tiny-bert"));
  const auto logits = model(TokenBatch(context, {{2, 5, 6, 3, 7, 3}}, {{0, 0, 0, 0, 1, 1}}));
  CHECK(scores("regression") == logits.to_vector());
  CHECK(relative_error(scores("multi_label_classification"), sigmoid(logits).to_vector()) <= bound<Fp32>(0));
  CHECK(relative_error(scores("single_label_classification"), softmax(logits).to_vector()) <= bound<Fp32>(0));

  BertConfig config = model.config();
  config.problem = Problem::multi_label;
  BertClassifier<Fp32> other(config);
  CHECK(load_pretrained(context, other, data_path("tiny-bert")).fresh.size() == 2);
  CHECK_ERROR(BertClassifier<Fp32>({.labels = {"score"}}), "one label", "regression");
}

TEST_CASE("many threads predict with one model") {
  const TextClassifier<Bf16> classifier(data_path("tiny-bert").string(), {.batch = 2});
  const std::vector<std::string> texts{
      "one text", "", "a third text that is much longer than the forty tokens that the model has room for"};
  const auto expected = classifier(texts);
  REQUIRE(expected.shape == Shape{3, 5});
  CHECK(std::accumulate(expected.values.begin(), expected.values.end(), 0.0) ==
        doctest::Approx(3).epsilon(bound<Fp32>(0)));
  CHECK(classifier({texts[1]}).values == std::vector(expected.values.begin() + 5, expected.values.begin() + 10));
  std::atomic<int> right = 0;
  std::vector<std::thread> threads(4);
  for (auto& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 10; ++i) right += classifier(texts).values == expected.values;
    });
  }
  for (auto& thread : threads) thread.join();
  CHECK(right == 40);
}

TEST_CASE("a folder records its length, its pairs and its task, and inference follows them") {
  const TemporaryFolder folder;
  const auto tokenizer = Tokenizer::load(data_path("tiny-bert"));
  BertConfig config = read_bert_config(data_path("tiny-bert"));
  CHECK((config.max_length == 0 && !config.pairs && config.task_settings.empty()));
  config.max_length = 7;
  config.pairs = true;
  config.task_settings = {{"pair_column", "réponse"}};
  BertClassifier<Fp32> model(config);
  load_pretrained(make_context(), model, data_path("tiny-bert"));
  save_pretrained(model, tokenizer, folder.path());

  const BertConfig stored = read_bert_config(folder.path());
  CHECK((stored.max_length == 7 && stored.pairs && stored.task_settings == config.task_settings));
  const auto settings = detail::read_json(folder / "tokenizer_config.json");
  CHECK(settings["model_max_length"] == 7);
  CHECK(settings["model_input_names"] == detail::Json::array({"input_ids", "token_type_ids", "attention_mask"}));
  const std::vector<std::string> firsts{"a b c d e"};
  const std::vector<std::string> seconds{"f g h i"};
  const TextClassifier<Fp32> classifier(folder.path().string());
  const std::string original = data_path("tiny-bert").string();
  CHECK(classifier(firsts, seconds).values ==
        TextClassifier<Fp32>(original, {.max_length = 7})(firsts, seconds).values);
  CHECK(classifier(firsts, seconds).values != TextClassifier<Fp32>(original)(firsts, seconds).values);
  CHECK_ERROR(classifier(firsts), "pairs");
}

TEST_CASE("a saved model leaves nothing of the one before it, and no wider permissions") {
  const Variant folder;
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors", "model.safetensors.index.json",
                           "model-00001-of-00002.safetensors", "pytorch_model.bin", "added_tokens.json", "merges.txt",
                           "preprocessor_config.json", "notes.txt"}) {
    write_file(folder / name, "{}");
  }
  const auto own = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(folder / "model.safetensors", own);
  BertClassifier<Fp32> model(read_bert_config(data_path("tiny-roberta")));
  load_pretrained(make_context(), model, data_path("tiny-roberta"));
  save_pretrained(model, Tokenizer::load(data_path("tiny-roberta")), folder.path());
  CHECK(detail::names_in(folder.path()) == std::vector<std::string>{"config.json", "model.safetensors", "notes.txt",
                                                                    "tokenizer.json", "tokenizer_config.json",
                                                                    "vocab.txt"});
  CHECK(fs::status(folder / "model.safetensors").permissions() == own);
  CHECK(load(folder.path()).first == weights_of(model));
  // RoBERTa has a single token type.
  CHECK(detail::read_json(folder / "tokenizer_config.json")["model_input_names"].size() == 2);
}

TEST_CASE("a head is kept for its labels in another order, and for others on request") {
  const auto context = make_context();
  const auto logits = [&](const BertConfig& config, const LoadOptions& options) {
    BertClassifier<Fp32> model(config);
    CHECK(load_pretrained(context, model, data_path("tiny-bert"), options).fresh.empty());
    const auto mode = context.evaluation();
    return model(TokenBatch(context, {{2, 5, 6, 3}})).to_vector();
  };
  BertConfig config = read_bert_config(data_path("tiny-bert"));
  const auto stored = logits(config, {});
  std::rotate(config.labels.begin(), config.labels.begin() + 1, config.labels.end());
  CHECK(relative_error(logits(config, {}), Values{stored[1], stored[2], stored[3], stored[4], stored[0]}) <=
        bound<Fp32>(0));
  config.labels = {"other", "fourth"};
  config.problem = Problem::multi_label;
  CHECK(relative_error(logits(config, {.head_rows = {-1, 3}}), Values{0, stored[3]}) <= bound<Fp32>(0));
  CHECK_ERROR(logits(config, {.head_rows = {0}}), "1 entries", "2 outputs");
  CHECK_ERROR(logits(config, {.head_rows = {0, 5}}), "has 5", "5 outputs");
}

TEST_CASE("a head is found whatever class a folder names, unless that has another task") {
  const Variant variant;
  for (const char* name : {"BertForMultiLabelSequenceClassification", "BertForMaskedLM"}) {
    variant.set("architectures", {name});
    CHECK(read_bert_config(variant.path()).labels == read_bert_config(data_path("tiny-bert")).labels);
  }
  variant.set("architectures", {"BertForTokenClassification"});
  CHECK(read_bert_config(variant.path()).labels.empty());
  variant.set("architectures", {"BertForSequenceClassification"});
  variant.set("id2label", {{"0", 7}, {"1", 8}});
  CHECK(read_bert_config(variant.path()).labels == std::vector<std::string>{"7", "8"});
  variant.set("id2label", nullptr);
  variant.set("num_labels", 1);
  // The pipeline of transformers takes the sigmoid of a single output.
  CHECK(read_bert_config(variant.path()).problem == Problem::multi_label);
  variant.set("problem_type", "regression");
  CHECK(read_bert_config(variant.path()).problem == Problem::regression);
}

TEST_CASE("a regression keeps its digits in 16 bits") {
  const TemporaryFolder folder;
  const auto context = make_context();
  const auto tokenizer = Tokenizer::load(data_path("tiny-bert"));
  BertConfig config = read_bert_config(data_path("tiny-bert"));
  config.problem = Problem::regression;
  BertClassifier<Bf16> model(config);
  load_pretrained(context, model, data_path("tiny-bert"), {.head_rows = {0, 1, 2, 3, 4}});
  for_each_parameter(model, [](const std::string& path, auto& parameter) {
    if (path == "classifier.bias") parameter.assign({2005, 2005, 2005, 2011, 2011});
  });
  save_pretrained(model, tokenizer, folder.path());
  const std::vector<std::string> texts{"a b", "c"};
  const auto exact = TextClassifier<Fp32>(folder.path().string())(texts).values;
  const auto narrow = TextClassifier<Bf16>(folder.path().string())(texts).values;
  // Rounded to bf16, the years would be out by up to 4.
  for (std::size_t i = 0; i < exact.size(); ++i) CHECK(std::abs(narrow[i] - exact[i]) < 0.1);
  CHECK(predict(context, model, TextDataset(tokenizer.encode_batch(texts))).values == narrow);
}

}  // namespace halfstep::test::pretrained_cases
