#include <halfstep/models/text_models.hpp>
#include <support/device.hpp>

namespace halfstep::test::text_models_cases {
namespace {

Values expected(const std::string& name, const std::string& tensor) {
  return reference("text-models", name + "." + tensor).values;
}

std::vector<int> labels_of(const std::string& name) { return detail::convert_all<int>(expected(name, "labels")); }

TokenBatch<D> batch_of(const Context<D>& context, const std::string& name) {
  const auto padded = [&](const char* tensor) {
    const auto stored = reference("text-models", name + tensor);
    return HostTensor<int>{stored.shape, detail::convert_all<int>(stored.values)};
  };
  return TokenBatch<D>::from_padded(context, padded(".input_ids"), padded(".attention_mask"));
}

/// A model from tests/data, with the batch that `transformers` had.
template <class Model>
struct Tiny {
  using Config = std::remove_cvref_t<decltype(std::declval<Model>().config())>;

  std::string name;
  Context<D> context = make_context();
  Model model;

  explicit Tiny(const std::string& folder) : Tiny(folder, read_config<Config>(data_path(folder))) {}
  Tiny(std::string folder, const Config& config) : name(std::move(folder)), model(config) {
    const LoadReport report = load_pretrained(context, model, data_path(name));
    REQUIRE(report.fresh.empty());
    REQUIRE(report.unused.empty());
    context.set_training(false);
  }

  TokenBatch<D> batch() const { return batch_of(context, name); }

  Values gradients(const Loss<D>& loss) {
    clear_gradients(model);
    StaticScaler scaler(1024);
    scaler.backward(loss);
    return gradients_of(model);
  }
};

/// A value is stored 6 times and then 12 times a layer, and its gradient as often again. Rounding errors are
/// independent, so they add up like a square root. The longest sum has 100 terms.
template <class P>
void compare(const std::string& name, Index layers, const Values& logits, const Values& gradients) {
  CAPTURE(name);
  const double stores = 6 + 12 * static_cast<double>(layers);
  const double logits_error = relative_error(logits, expected(name, "logits"));
  const double gradients_error = relative_error(gradients, expected(name, "gradients"));
  CHECK(logits_error <= std::sqrt(stores) * bound<P>(1, 10));
  CHECK(gradients_error <= std::sqrt(2 * stores) * bound<P>(1, 10));
  if constexpr (sizeof(typename P::compute) == 2) {
    const Values theirs = expected(name, precision_name<P>() + ".errors");
    MESSAGE(name, " in ", precision_name<P>(), ", our error over PyTorch's: logits ", logits_error / theirs[0],
            ", gradients ", gradients_error / theirs[1]);
  }
}

template <class P, class Model>
void check_classifier(const std::string& name) {
  Tiny<Model> tiny(name);
  const auto logits = tiny.model(tiny.batch());
  const Values gradients = tiny.gradients(cross_entropy(logits, labels_of(name)));
  compare<P>(name, tiny.model.config().layers, logits.template to_vector<double>(), gradients);
}

/// With a feed-forward layer whose outputs are far beyond fp16's range.
template <class Model>
Values logits_with_huge_stream(const std::string& name, const std::string& layer, double residual_scale) {
  auto config = read_config<typename Tiny<Model>::Config>(data_path(name));
  config.residual_scale = residual_scale;
  Tiny<Model> tiny(name, config);
  for (const auto& parameter : detail::parameters_of<detail::Use::values>(tiny.model)) {
    if (!parameter.path.ends_with(layer + ".weight")) continue;
    std::vector<float> values = detail::read_values<float>(*parameter.state);
    for (float& value : values) value *= 50'000;
    detail::assign_values(*parameter.state, values);
  }
  return tiny.model(tiny.batch()).template to_vector<double>();
}

template <template <class, class, class> class Model>
void check_huge_stream(const std::string& name, const std::string& layer) {
  CAPTURE(name);
  const Values exact = logits_with_huge_stream<Model<Fp32, D, Fp32>>(name, layer, 0);
  CHECK(relative_error(logits_with_huge_stream<Model<Fp16, D, Fp16>>(name, layer, 0), exact) <= 8 * bound<Fp16>(1));
  CHECK(std::isnan(relative_error(logits_with_huge_stream<Model<Fp16, D, Fp16>>(name, layer, 1), exact)));
}

}  // namespace

TEST_EACH_PRECISION("ModernBERT's, MPNet's and Llama's classifiers have the logits and gradients of transformers") {
  check_classifier<P, ModernBertClassifier<P, D>>("tiny-modernbert");
  check_classifier<P, MpnetClassifier<P, D>>("tiny-mpnet");
  check_classifier<P, LlamaClassifier<P, D>>("tiny-llama");
}

TEST_EACH_PRECISION("so has Llama's head for the next token, tied or not, and with Llama 3's rotary positions") {
  for (const char* name : {"tiny-llama-tied", "tiny-llama-3"}) {
    Tiny<LlamaLanguageModel<P, D>> tiny(name);
    const Values logits = every(7, tiny.model(tiny.batch()).to_vector());
    compare<P>(name, 2, logits, tiny.gradients(tiny.model.next_token_loss(tiny.batch())));
  }
}

TEST_CASE("so has ModernBERT's head for questions, with every bias") {
  Tiny<ModernBertAnswerer<Fp32, D>> tiny("tiny-modernbert-reader");
  const auto logits = tiny.model(tiny.batch()).span;
  const Values gradients = tiny.gradients(position_cross_entropy(logits, labels_of(tiny.name)));
  compare<Fp32>(tiny.name, 2, logits.to_vector<double>(), gradients);
}

TEST_CASE("labels keep a prompt out of the next-token loss") {
  const Tiny<LlamaLanguageModel<Fp32, D>> tiny("tiny-llama-tied");
  const TokenBatch<D> batch(tiny.context, {{5, 6, 7, 8}, {}, {9, 10}});
  const double loss = tiny.model.next_token_loss(batch, {-100, -100, 7, 8, 9, 10}).value();
  CHECK(loss == doctest::Approx(cross_entropy(tiny.model(batch), {-100, 7, 8, -100, 10, -100}).value()));
  CHECK_ERROR(tiny.model.next_token_loss(batch, {1, 2}), "6 tokens", "2 labels");
  CHECK_ERROR(tiny.model(TokenBatch<D>(tiny.context, {std::vector<int>(129)})), "128 positions", "129 tokens");
}

TEST_CASE("in fp16, a residual stream may grow beyond 65,504") {
  check_huge_stream<ModernBertClassifier>("tiny-modernbert", "1.mlp.Wo");
  check_huge_stream<LlamaClassifier>("tiny-llama", "0.mlp.down_proj");
}

TEST_CASE("recomputing the layers changes no bit, with dropout and with a bias that all layers share") {
  Tiny<MpnetClassifier<Fp32, D>> tiny("tiny-mpnet");
  tiny.context.set_training(true);
  const auto gradients = [&](bool recompute) {
    const detail::Recomputing scope(detail::runtime_of(tiny.context), recompute);
    tiny.context.begin_micro_batch(0);
    return tiny.gradients(cross_entropy(tiny.model(tiny.batch()), labels_of(tiny.name)));
  };
  CHECK(gradients(true) == gradients(false));
}

}  // namespace halfstep::test::text_models_cases
