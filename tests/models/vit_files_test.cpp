#include <halfstep/io/json.hpp>
#include <halfstep/io/stored_weights.hpp>
#include <halfstep/vision.hpp>
#include <support/device.hpp>

namespace halfstep::test::vit_files_cases {
namespace {

const std::filesystem::path tiny = data_path("vit");

VitConfig edited(const char* model, const char* file, const char* changes) {
  const TemporaryFolder folder;
  std::filesystem::copy(tiny / model, folder.path());
  detail::Json json = detail::read_json(folder / file);
  json.merge_patch(detail::Json::parse(changes));
  write_file(folder / file, json.dump());
  return read_vit_config(folder.path());
}

std::vector<float> photo_for(const ImagePreprocessing& input) {
  return input.normalize(std::vector{input.centre_view(read_image(data_path("images") / "photo.jpg"))}).values;
}

template <class Model>
auto outputs_of(const Context<Cpu>& context, const Model& model, Index side = 16) {
  return model(context.input<Fp32>(sequence(3 * side * side * 3, 1), {3, side, side, 3})).to_vector();
}

auto stored_logits(const std::filesystem::path& folder, Index side = 16) {
  const auto context = make_context();
  VitClassifier<Fp32> model(read_vit_config(folder));
  const LoadReport report = load_pretrained(context, model, folder);
  CHECK((report.fresh.empty() && report.unused.empty()));
  return outputs_of(context, model, side);
}

const double tiny_bound = std::sqrt(34) * bound<Fp32>(1, std::sqrt(48));

}  // namespace

TEST_CASE("a vision transformer's preprocessing is that of its files") {
  for (const std::string name : {"vit", "dinov2"}) {
    CHECK(relative_error(photo_for(read_vit_config(tiny / name).preprocessing),
                         reference("vit", name + ".pixels").values) <= bound<Fp32>(4, 0));
  }
  const char* oldest = R"({"image_processor_type": null, "resample": null, "size": 224})";
  CHECK(edited("vit", "preprocessor_config.json", oldest).preprocessing == VitConfig{}.preprocessing);
}

TEST_CASE("a vision transformer is saved under the names that transformers gives its files, and loads again") {
  for (const char* name : {"vit", "dinov2", "swiglu"}) {
    const TemporaryFolder folder;
    const auto context = make_context();
    VitConfig config = read_vit_config(tiny / name);
    config.task_settings = {{"label_column", "étoile"}};
    VitClassifier<Fp32> model(config);
    load_pretrained(context, model, tiny / name);
    save_pretrained(model, folder.path());
    CHECK(detail::StoredWeights(folder.path()).names() == detail::StoredWeights(tiny / name).names());
    CHECK(stored_logits(folder.path()) == outputs_of(context, model));
    CHECK(read_vit_config(folder.path()).task_settings == config.task_settings);
    CHECK(read_vit_config(folder.path()).preprocessing == config.preprocessing);

    save_pretrained(model.encoder, folder.path());
    CHECK(read_vit_config(folder.path()).labels.empty());
    VitClassifier<Fp32> headless(config);
    CHECK(load_pretrained(context, headless, folder.path()).fresh.size() == 2);
    CHECK(outputs_of(context, headless.encoder) == outputs_of(context, model.encoder));
    config.heads = 4;
    VitClassifier<Fp32> wrong(config);
    CHECK_ERROR(load_pretrained(context, wrong, folder.path()), "heads");
  }
}

TEST_CASE("positions that are saved for another image size give what interpolating them gave") {
  const TemporaryFolder folder;
  const auto context = make_context();
  VitClassifier<Fp32> model(read_vit_config(tiny / "vit"));
  load_pretrained(context, model, tiny / "vit");
  detail::save_vit(detail::parameters_of(model), model.config(), model.config().labels, 26, folder.path());
  CHECK(read_vit_config(folder.path()).image_size == 26);
  CHECK(relative_error(stored_logits(folder.path(), 26), outputs_of(context, model, 26)) <= tiny_bound);
}

TEST_CASE("a ViT adapter from PEFT is merged or added, and ours has its names") {
  const Values expected = reference("vit", "adapter.logits").values;
  const TemporaryFolder folder;
  for (const char* part : {"vit", "adapter"}) std::filesystem::copy(tiny / part, folder.path());
  CHECK(relative_error(stored_logits(folder.path()), expected) <= 2 * tiny_bound);

  const auto context = make_context();
  VitClassifier<Fp32> model(read_vit_config(tiny / "vit"));
  load_pretrained(context, model, tiny / "vit");
  freeze(model);
  load_adapter(context, model, tiny / "adapter");
  CHECK(relative_error(outputs_of(context, model), expected) <= 2 * tiny_bound);
  CHECK_ERROR(save_pretrained(model, folder.path()), "merge_lora");
  save_adapter(model, "base", folder / "ours");
  CHECK(detail::StoredWeights(folder / "ours/adapter_model.safetensors").names() ==
        detail::StoredWeights(tiny / "adapter/adapter_model.safetensors").names());
}

TEST_CASE("a vision transformer's settings that we cannot follow are refused by name") {
  CHECK(edited("vit", "config.json", R"({"image_size": [32, 32]})").image_size == 32);
  CHECK_ERROR(edited("vit", "config.json", R"({"image_size": [32, 16]})"), "image_size", "only squares");
  CHECK_ERROR(edited("vit", "config.json", R"({"patch_size": 0})"), "patch_size of 0");
  CHECK_ERROR(edited("vit", "config.json", R"({"num_channels": 1})"), "num_channels", "only RGB");
  CHECK_ERROR(edited("vit", "config.json", R"({"head_dim": 32})"), "head_dim");
  CHECK_ERROR(edited("vit", "config.json", R"({"num_attention_heads": 3})"), "3 heads");
  CHECK_ERROR(edited("vit", "config.json", R"({"pruned_heads": {"0": [1]}})"), "pruned_heads");
  CHECK_ERROR(edited("vit", "config.json", R"({"hidden_act": "quick_gelu"})"), "'quick_gelu'");
  CHECK_ERROR(edited("vit", "config.json", R"({"num_hidden_layers": 1001})"), "above the limit");
  CHECK_ERROR(edited("dinov2", "config.json", R"({"mlp_ratio": 1e30})"), "mlp_ratio");
  CHECK_ERROR(edited("dinov2", "config.json", R"({"drop_path_rate": 1})"), "[0, 1)");
  CHECK_ERROR(edited("dinov2", "config.json", R"({"model_type": "dinov2_with_registers"})"), "model_type");
  CHECK_ERROR(edited("vit", "preprocessor_config.json", R"({"size": 3})"), "smaller than the model's patches");
  CHECK_ERROR(read_image_config(tiny / "vit"), "read_vit_config");
}

TEST_CASE_TEMPLATE("real vision transformers agree from the JPEG file onward", P, Fp32, Fp16, Bf16) {
  if (std::getenv("HALFSTEP_TEST_HUB") == nullptr) {
    std::puts("SKIPPED: real vision transformers; HALFSTEP_TEST_HUB=1 downloads them");
    return;
  }
  for (const std::string name : {"google/vit-base-patch16-224", "facebook/dinov2-small"}) {
    const auto folder = fetch_image_model(name);
    const Context<Cpu> context({.inference = true});
    const VitConfig config = read_vit_config(folder);
    const std::vector<float> pixels = photo_for(config.preprocessing);
    CHECK(relative_error(every(499, pixels), reference("vit", name + ".pixels").values) <= bound<Fp32>(4, 0));
    const auto image = context.input<P>(pixels, {1, 224, 224, 3});
    const auto check = [&](const std::string& part, const Values& actual) {
      const double error = relative_error(actual, reference("vit", name + part).values);
      MESSAGE(name, part, " in ", precision_name<P>(), ", relative error: ", error);
      // Each layer rounds its weights 8 times and its results 12 times.
      CHECK(error <= std::sqrt(10 + 20 * 12) * bound<P>(1, std::sqrt(config.feed_forward)));
    };
    Vit<P> encoder(config);
    CHECK(load_pretrained(context, encoder, folder).fresh.empty());
    check(".tokens", every(97, encoder(image).to_vector()));
    if (config.labels.empty()) continue;
    VitClassifier<P> classifier(config);
    CHECK(load_pretrained(context, classifier, folder).unused.empty());
    check(".logits", every(1, classifier(image).to_vector()));
  }
}

}  // namespace halfstep::test::vit_files_cases
