#include <halfstep/io/adapter.hpp>
#include <halfstep/models/pretrained.hpp>
#include <support/device.hpp>

namespace halfstep::test {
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
  detail::AdapterView<BertClassifier<P, D>> adapters{tiny.model, detail::is_adapter_weight};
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
  CHECK(detail::TensorArchive(folder / detail::adapter_weights).names() ==
        detail::TensorArchive(data_path("tiny-adapter") / detail::adapter_weights).names());
  const auto theirs = detail::read_json(data_path("tiny-adapter") / detail::adapter_settings),
             ours = detail::read_json(folder / detail::adapter_settings);
  for (const auto& setting : ours.items())
    CHECK((setting.key() == "target_modules" || theirs.at(setting.key()) == setting.value()));
  load_adapter(again.context, again.model, folder.path());
  CHECK(weights_of(again.model) == weights_of(loaded.model));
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
  CHECK_ERROR(add_lora(tiny.model), "has an adapter already");
  CHECK_ERROR(save_pretrained(tiny.model, Tokenizer::load(data_path("tiny-distilbert")), folder.path()), "merge_lora");
  add_lora(tiny.model, {.match = {"classifier"}});
  CHECK_ERROR(save_adapter(tiny.model, "", folder.path()), "one folder holds one setting");
}

}  // namespace halfstep::test
