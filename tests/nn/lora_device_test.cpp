#include <halfstep/hub/hub.hpp>
#include <halfstep/io/adapter.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/io/safetensors.hpp>
#include <halfstep/models/text_models.hpp>
#include <support/device.hpp>

namespace halfstep::test::lora_cases {
namespace {

template <class P>
struct Adapted {
  Context<D> context = make_context();
  BertClassifier<P, D> model;

  explicit Adapted(const char* name = "tiny-distilbert") : model(read_bert_config(data_path(name))) {
    load_pretrained(context, model, data_path(name));
    freeze(model);
    context.set_training(false);
  }
  Activation<P, D> logits() const { return model(TokenBatch(context, {{2, 9, 30, 7, 3}})); }
};

/// Only the adapters of a model.
template <class Model>
struct Adapters {
  Model& model;
  void visit(auto&& f) {
    for_each_parameter(model, [&](const std::string& path, auto& parameter) {
      if (detail::is_adapter_weight(path)) f(path, parameter);
    });
  }
};

// As for the model alone, with three more stored values in each of four adapters.
template <class P>
const double forward_bound = std::sqrt(22.0 + 12) * bound<P>(1, 8);

}  // namespace

TEST_CASE_TEMPLATE("PEFT's adapter gives PEFT's logits and gradients, and the same logits merged", P, Fp32, Fp16, Bf16,
                   Fp64) {
  Adapted<P> tiny;
  load_adapter(tiny.context, tiny.model, data_path("tiny-adapter"));
  const auto logits = tiny.logits();
  CHECK(relative_error(logits.to_vector(), reference("lora", "logits").values) <= forward_bound<P>);
  StaticScaler(1024).backward(cross_entropy(logits, {1}));
  Adapters<BertClassifier<P, D>> adapters{tiny.model};
  CHECK(relative_error(gradients_of(adapters), reference("lora", "gradients").values) <=
        std::sqrt(2.0) * forward_bound<P>);
  merge_lora(tiny.model);
  CHECK(weights_of(adapters).empty());
  CHECK(relative_error(tiny.logits().to_vector(), reference("lora", "logits").values) <= forward_bound<P>);
}

TEST_CASE("a new adapter changes nothing, and a saved one is what PEFT wrote") {
  Adapted<Fp32> fresh, loaded, again;
  const auto plain = fresh.logits().to_vector();
  add_lora(fresh.model, {.match = {"*.q_lin", "*.lin1"}, .rank = 3});
  fresh.context.initialize(fresh.model);
  CHECK(relative_error(fresh.logits().to_vector(), plain) <= forward_bound<Fp32>);

  const TemporaryFolder folder;
  load_adapter(loaded.context, loaded.model, data_path("tiny-adapter"));
  for_each_parameter(loaded.model, [](const std::string& path, auto& parameter) {
    if (path == "pre_classifier.bias") parameter.set_frozen(false);
  });
  save_adapter(loaded.model, "tiny-distilbert", folder.path());
  // PEFT's was made without a task. For ours, PEFT also wraps the unchanged classifier.
  auto names = detail::TensorArchive(folder / detail::adapter_weights).names();
  CHECK(std::erase_if(names,
                      [](const std::string& name) { return name.starts_with("base_model.model.classifier."); }) == 2);
  CHECK(names == detail::TensorArchive(data_path("tiny-adapter") / detail::adapter_weights).names());
  auto theirs = detail::read_json(data_path("tiny-adapter") / detail::adapter_settings);
  theirs["task_type"] = "SEQ_CLS";
  theirs["modules_to_save"] = detail::Json::array({"classifier", "pre_classifier"});
  const auto ours = detail::read_json(folder / detail::adapter_settings);
  for (const auto& setting : ours.items())
    CHECK((setting.key() == "target_modules" || theirs.at(setting.key()) == setting.value()));
  load_adapter(again.context, again.model, folder.path());
  CHECK(weights_of(again.model) == weights_of(loaded.model));
}

TEST_CASE("merging adapters and keeping the best weights take no copy of the frozen ones") {
  const auto context = make_context();
  Linear<Bf16, D> layer(700, 400, {.bias = false});  // Its rows cross the pieces in which it is read.
  add_lora(layer, {.match = {"*"}, .rank = 1, .alpha = 1});
  context.initialize(layer);
  CHECK(EarlyStopping(layer, lowest("train_loss")).host_bytes() == 4 * (700 + 400));
  const Values down = random_values(700, 1), up = random_values(400, 2);
  for_each_parameter(layer, [&](const std::string& path, auto& parameter) {
    if (path != "weight") parameter.assign(path == "lora_A.weight" ? down : up);
  });
  std::vector<float> expected = layer.weight.values();
  for (Index i = 0; i < 700 * 400; ++i) expected[i] += static_cast<float>(up[i / 700] * down[i % 700]);
  merge_lora(layer);
  CHECK(context.memory().bytes == 2 * 700 * 400);
  EarlyStopping stopping(layer, lowest("train_loss"));
  stopping.observe(1);
  layer.weight.assign(Values(expected.size()));
  stopping.restore();
  CHECK(layer.weight.values() == expected);
}

TEST_CASE("a head that is not the base model's is saved though frozen, and refused under an adapter") {
  const TemporaryFolder folder;
  Adapted<Fp32> tiny, again, other;
  load_adapter(tiny.context, tiny.model, data_path("tiny-adapter"));
  freeze(tiny.model);
  save_adapter(tiny.model, "", folder.path());
  load_adapter(again.context, again.model, folder.path());
  CHECK(weights_of(again.model) == weights_of(tiny.model));

  for_each_parameter(other.model, [](const std::string& path, auto& parameter) {
    if (path == "classifier.bias") parameter.assign(Values(parameter.shape()[0], 1));
  });
  add_lora(other.model, {.match = {"*"}});
  other.context.initialize(other.model);
  CHECK_ERROR(save_adapter(other.model, "", folder.path()), "'classifier' is new or trained");
}

TEST_CASE("what would lose an adapter or misplace one is an error") {
  const TemporaryFolder folder;
  Adapted<Fp32> tiny, other("tiny-bert");
  CHECK_ERROR(add_lora(tiny.model, {.match = {"*.embeddings"}}), "'*.embeddings'", "matches no Linear");
  CHECK_ERROR(save_adapter(tiny.model, "", folder.path()), "no adapters");
  const Values before = weights_of(other.model);
  CHECK_ERROR(load_adapter(other.context, other.model, data_path("tiny-adapter")), "no place for");
  CHECK(weights_of(other.model) == before);

  std::filesystem::copy(data_path("tiny-adapter"), folder.path());
  for (const auto& setting : {detail::Json{{"use_dora", true}}, detail::Json{{"r", 4}}}) {
    detail::Json settings = detail::read_json(data_path("tiny-adapter") / detail::adapter_settings);
    settings.update(setting);
    write_file(folder / detail::adapter_settings, settings.dump());
    CHECK_ERROR(load_adapter(tiny.context, tiny.model, folder.path()), setting.contains("r") ? "[4, 24]" : "use_dora");
  }
  load_adapter(tiny.context, tiny.model, data_path("tiny-adapter"));
  CHECK_ERROR(add_lora(tiny.model, {}), "names no layers");
  CHECK_ERROR(add_lora(tiny.model, {.match = {"*"}}), "has an adapter already");
  CHECK_ERROR(save_pretrained(tiny.model, Tokenizer::load(data_path("tiny-distilbert")), folder.path()), "merge_lora");
  add_lora(tiny.model, {.match = {"classifier"}});
  CHECK_ERROR(save_adapter(tiny.model, "", folder.path()), "one folder holds one setting");
}

TEST_CASE("a folder with PEFT's adapter loads with it merged, beside the weights or alone") {
  const TemporaryFolder folder;
  std::filesystem::copy(data_path("tiny-adapter"), folder.path());
  SUBCASE("beside the weights") { std::filesystem::copy(data_path("tiny-distilbert"), folder.path()); }
  SUBCASE("alone") {
    CHECK_ERROR(read_bert_config(folder / "absent"), "absent/config.json");
    detail::Json settings = detail::read_json(folder / detail::adapter_settings);
    settings["base_model_name_or_path"] = "./absent";
    write_file(folder / detail::adapter_settings, settings.dump());
    CHECK_ERROR(fetch_model(folder.path()), "base_model_name_or_path", "./absent");
    settings["base_model_name_or_path"] = data_path("tiny-distilbert");
    write_file(folder / detail::adapter_settings, settings.dump());
  }
  CHECK(fetch_model(folder.path()) == folder.path());
  CHECK(Tokenizer::load(folder.path()).encode("a b") == Tokenizer::load(data_path("tiny-distilbert")).encode("a b"));
  Adapted<Fp32> tiny;
  const LoadReport report = load_pretrained(tiny.context, tiny.model, folder.path());
  CHECK((report.fresh.empty() && report.unused.empty()));
  CHECK(read_bert_config(folder.path()).labels == tiny.model.config().labels);
  CHECK(relative_error(tiny.logits().to_vector(), reference("lora", "logits").values) <= forward_bound<Fp32>);

  // Either would count the adapter twice, or lose it.
  CHECK_ERROR(load_adapter(tiny.context, tiny.model, folder.path()), "has been merged");
  add_lora(tiny.model, {.match = {"*.k_lin"}});
  tiny.context.initialize(tiny.model);
  CHECK_ERROR(save_adapter(tiny.model, folder.path(), folder / "second"), "has been merged");
}

TEST_CASE("a saved adapter is a model of its own, with its labels and its length") {
  const TemporaryFolder folder;
  const auto context = make_context();
  BertConfig config = read_bert_config(data_path("tiny-distilbert"));
  config.labels = {"no", "yes"};
  config.max_length = 9;
  BertClassifier<Fp32, D> model(config);
  add_lora(model, {.match = {"*.v_lin"}, .rank = 2});
  load_pretrained(context, model, data_path("tiny-distilbert"));
  for_each_parameter(model, [](const std::string& path, auto& parameter) {
    if (path.ends_with("lora_B.weight")) parameter.assign(random_values(parameter.shape().elements(), 1));
  });
  write_file(folder / "adapter_model.bin", "stale");
  save_adapter(model, data_path("tiny-distilbert"), folder.path());
  CHECK_FALSE(std::filesystem::exists(folder / "adapter_model.bin"));
  merge_lora(model);

  BertClassifier<Fp32, D> loaded(read_bert_config(folder.path()));
  CHECK(loaded.config().labels == config.labels);
  CHECK(loaded.config().max_length == 9);
  CHECK(load_pretrained(context, loaded, folder.path()).fresh.empty());
  CHECK(relative_error(weights_of(loaded), weights_of(model)) <= bound<Fp32>(2, 0));

  // PEFT's own folders do not name their labels.
  std::filesystem::remove(folder / detail::adapted_config_file_name);
  CHECK(read_bert_config(folder.path()).labels == std::vector<std::string>{"LABEL_0", "LABEL_1"});
}

}  // namespace halfstep::test::lora_cases
