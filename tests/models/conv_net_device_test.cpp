#include <halfstep/io/json.hpp>
#include <halfstep/io/safetensors.hpp>
#include <halfstep/models/conv_net/pretrained_images.hpp>
#include <halfstep/models/conv_net/timm_config.hpp>
#include <support/device.hpp>

namespace halfstep::test::conv_net_cases {
namespace {

const char* const small_models[] = {"efficientnet", "tf_efficientnet", "resnet18",
                                    "resnet50",     "hf_efficientnet", "hf_resnet"};

ImageConfig small_config(const std::string& name) {
  if (name != "efficientnet" && name != "tf_efficientnet") return read_image_config(data_path("images") / name);
  // timm has no name for one so small.
  const ImageConfig b0 = image_config(name + "_b0");
  detail::ImageSource source = *detail::Access::state(b0);
  source.plan = detail::timm_efficientnet(b0.architecture(), {0.125, 0.5}, name[0] == 't');
  source.plan.norm = detail::plan_of(b0).norm;
  auto config = detail::Access::make<ImageConfig>(source);
  config.labels = {"a", "b", "c"};
  return config;
}

/// As tests/reference/make_images.py does.
template <class Model>
void fill(Model& model) {
  for_each_parameter(model, [](const std::string& name, auto& parameter) {
    Index seed = 0;
    for (Index i = 0; i < std::ssize(name); ++i) seed += i * name[i];
    const Shape shape = parameter.shape();
    Values values = sequence(shape.elements(), seed % 1000);
    const int halvings =
        shape.rank() > 1 ? static_cast<int>(std::bit_width<std::uint64_t>(shape.without(0).elements())) / 2 : 3;
    const bool factor = shape.rank() == 1 && (name.ends_with("weight") || name.ends_with("var"));
    for (double& value : values) value = std::ldexp(value, -halvings) + (factor ? 1 : 0);
    parameter.assign(values);
  });
}

/// The gradients of the weights, or the values of the statistics, in the order of their names.
template <class Model>
Values gather(Model& model, bool statistics) {
  std::map<std::string, Values> parts;
  for_each_parameter(model, [&](const std::string& name, auto& parameter) {
    if ((name.find("running") != std::string::npos) != statistics) return;
    const auto values = statistics ? parameter.values() : parameter.gradient();
    parts[name].assign(values.begin(), values.end());
  });
  Values all;
  for (const auto& part : parts) all.insert(all.end(), part.second.begin(), part.second.end());
  return all;
}

template <class P>
Activation<P, D> images_for(const Context<D>& context, Index side = 64) {
  return context.template input<P>(sequence(4 * side * (side + 2) * 3, 1), {4, side, side + 2, 3});
}

const std::vector<int> labels{0, 1, 2, 1};

}  // namespace

TEST_CASE_TEMPLATE("small models agree with timm and transformers in logits, gradients and statistics", P, Fp64, Fp32,
                   Fp16, Bf16) {
  for (const std::string name : small_models) {
    // A simulated GPU is slow, and the names do not depend on the device.
    if (!std::is_same_v<D, Cpu> && name != "tf_efficientnet" && name != "hf_resnet") continue;
    const auto context = make_context();
    ImageClassifier<P, D> model(small_config(name));
    context.initialize(model);
    fill(model);
    double units = 2;
    for (const auto& block : detail::plan_of(model.config()).blocks) units += static_cast<double>(block.units.size());
    // Each unit stores a value up to three times, in each direction, and the errors are independent.
    const double forward = std::sqrt(3 * units) * bound<P>(1, std::sqrt(4 * 32 * 33));
    // In 16 bits, rounding also flips relus and is magnified by BatchNorm, which no count of roundings bounds. The
    // yardstick is then PyTorch's own error in that type: another draw of the same noise, hence twice it.
    const Values theirs =
        sizeof(typename P::compute) == 2 ? reference("images", name + "." + precision_name<P>()).values : Values(5);
    auto yardstick = theirs.begin();
    const auto check = [&](const auto& actual, const std::string& part, double derived) {
      INFO(name, ".", part);
      const double allowed = std::max(derived, 2 * *yardstick++);
      CHECK(relative_error(actual, reference("images", detail::message(name, ".", part)).values) <= allowed);
    };
    Sgd optimizer(model, {.lr = 0});
    StaticScaler scaler(64);
    for (const std::string mode : {"eval", "train"}) {
      context.set_training(mode == "train");
      const auto logits = model(images_for<P>(context));
      check(logits.to_vector(), mode + ".logits", forward);
      scaler.backward(cross_entropy(logits, labels));
      check(every(61, gather(model, false)), mode + ".gradients", 2 * forward);
      REQUIRE_FALSE(scaler.step(optimizer).skipped());
    }
    check(every(7, gather(model, true)), "statistics", forward);
  }
}

TEST_WITH_BF16("recomputing the blocks gives the same bits, and the plan is the arena's peak") {
  const auto train = [](bool recompute) {
    const Context<D> context({.seed = 3});
    ImageConfig config = small_config("efficientnet");
    config.drop_connect = 0.5;
    ImageClassifier<Bf16, D> model(config);
    context.initialize(model);
    AdamW optimizer(model, {});
    LossScaler<Bf16> scaler;
    struct Rows {
      static Index size() { return 8; }
      static int batch(std::span<const Index> /*rows*/) { return 0; }
    };
    const auto loss = [&](int /*batch*/) {
      return cross_entropy(model(images_for<Bf16>(context, std::is_same_v<D, Cpu> ? 64 : 16)), labels);
    };
    const MemoryPlan plan =
        Trainer(context, optimizer, scaler, {.batch = 4, .recompute = recompute}).fit(Rows{}, loss).plan;
    CHECK(plan.total() - plan.allowance == context.memory().peak_bytes);
    return std::pair(weights_of(model), plan.activations);
  };
  const auto plain = train(false), lean = train(true);
  CHECK(plain.first == lean.first);
  CHECK(lean.second < plain.second);
}

#ifdef HALFSTEP_WITH_CUDA
// programs/cuda_counters.sh reads a simulator's counters for the second step. With more than 32 images, the sums of a
// bias take as many launches as they do for any usual batch.
TEST_CASE("a step of EfficientNet-B0 from bytes takes no memory" * doctest::test_suite("bf16") *
          doctest::skip(std::getenv("HALFSTEP_TEST_COUNTERS") == nullptr)) {
  constexpr Index images = 33, side = 28;
  const Context<D> context;
  ImageConfig config = image_config("efficientnet_b0");
  config.labels = {"a", "b"};
  config.dropout = config.drop_connect = 0.2;
  ImageClassifier<Bf16, D> model(config);
  context.initialize(model);
  AdamW optimizer(model, {.clip_norm = 1});
  LossScaler<Bf16> scaler;
  struct Rows {
    static Index size() { return 2 * images; }
    static int batch(std::span<const Index> /*rows*/) { return 0; }
  };
  struct Counter {
    const Context<D>& context;
    std::vector<Index> allocations{};
    void on_report(const Progress& progress) {
      allocations.push_back(context.memory().system_allocations);
      REQUIRE((progress.steps == 1 ? cudaProfilerStart() : cudaProfilerStop()) == cudaSuccess);
    }
  } counter{context};
  HostTensor<std::uint8_t> rgb{{images, side, side, 3}};
  for (const double value : random_values(rgb.shape.elements(), 1))
    rgb.values.push_back(static_cast<std::uint8_t>(128 + 60 * value));
  const auto loss = [&](int /*batch*/) {
    const ImagePreprocessing& input = config.preprocessing;
    return cross_entropy(model(normalize_pixels<Bf16>(context, rgb, input.mean, input.deviation)),
                         std::vector(images, 1));
  };
  CHECK(Trainer(context, optimizer, scaler, {.batch = images, .report_every = 1})
            .fit(Rows{}, loss, counter)
            .skipped_steps == 0);
  REQUIRE(counter.allocations.size() == 2);
  CHECK(counter.allocations[0] == counter.allocations[1]);
}
#endif

TEST_CASE("a saved folder loads with its labels and preprocessing, and other labels get a new classifier") {
  for (const std::string name : {"resnet50", "hf_efficientnet", "hf_resnet"}) {
    const TemporaryFolder folder;
    const auto context = make_context();
    ImageConfig config = small_config(name);
    config.labels = {"cat", "<b>", "étoile"};
    config.problem = Problem::multi_label;
    config.task_settings = {{"flip", "no"}};
    config.preprocessing.size = name == "hf_resnet" ? 400 : config.preprocessing.size;
    ImageClassifier<Fp16, D> model(config);
    context.initialize(model);
    fill(model);
    save_pretrained(model, folder.path());

    ImageConfig stored = read_image_config(folder.path());
    CHECK(stored.labels == config.labels);
    CHECK((stored.problem == config.problem && stored.task_settings == config.task_settings));
    CHECK(stored.preprocessing.resized() == config.preprocessing.resized());
    stored.preprocessing.crop_share = config.preprocessing.crop_share;
    CHECK(stored.preprocessing == config.preprocessing);
    ImageClassifier<Fp32, D> same(stored);
    const LoadReport report = load_pretrained(context, same, folder.path());
    CHECK((report.fresh.empty() && report.unused.empty()));
    CHECK(weights_of(same) == weights_of(model));

    std::swap(stored.labels[0], stored.labels[2]);
    ImageClassifier<Fp32, D> swapped(stored);
    CHECK(load_pretrained(context, swapped, folder.path()).fresh.empty());
    const auto bias = [](auto& classifier) {
      return detail::read_values<float>(*detail::parameters_of<detail::Use::values>(classifier).back().state);
    };
    CHECK(bias(swapped) == std::vector{bias(same)[2], bias(same)[1], bias(same)[0]});

    stored.labels[1] = "dog";
    ImageClassifier<Fp32, D> other(stored);
    CHECK(load_pretrained(context, other, folder.path()).fresh.size() == 2);
    ImageEncoder<Fp32, D> encoder(stored);
    CHECK(load_pretrained(context, encoder, folder.path()).unused.size() == 2);
    CHECK(weights_of(encoder) == weights_of(other.encoder));
    save_pretrained(encoder, folder.path());
    CHECK(read_image_config(folder.path()).labels.empty());
    ImageEncoder<Fp32, D> wrong(image_config("resnet18"));
    CHECK_ERROR(load_pretrained(context, wrong, folder.path()), "not a 'resnet18'");
  }
}

TEST_CASE("B0 to B7 and the ResNets have timm's tensors, and its rates of drop-connect") {
  std::vector<std::string> names{"resnet18", "resnet50"};
  for (int i = 0; i < 16; ++i) names.push_back(detail::message(i < 8 ? "" : "tf_", "efficientnet_b", i % 8));
  for (const std::string& name : names) {
    ImageConfig config = image_config(name);
    config.labels.resize(1000);
    ImageClassifier<Fp32, D> model(config);
    Values sums(3);
    for_each_parameter(model, [&](const std::string& path, auto& parameter) {
      const auto size = static_cast<double>(parameter.shape().elements());
      sums[0] += 1, sums[1] += size, sums[2] += size * static_cast<double>(path.size());
    });
    CHECK_MESSAGE(sums == reference("images", name + ".sizes").values, name);
  }
  ImageConfig b3 = image_config("efficientnet_b3");
  b3.drop_connect = 0.2;
  Values rates(detail::plan_of(b3).blocks.size());
  for (Index i = 0; i < std::ssize(rates); ++i) rates[i] = detail::drop_rate(b3, i);
  CHECK(relative_error(rates, reference("images", "b3.drop_rates").values) <= bound<Fp64>(2));
  CHECK(std::abs(rates[25] - 0.1923) < 5e-5);
}

}  // namespace halfstep::test::conv_net_cases
