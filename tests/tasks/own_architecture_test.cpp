// An architecture that the library does not know, written with public names only.
#include <halfstep/tasks.hpp>
#include <halfstep/text.hpp>
#include <support/device.hpp>

namespace hs = halfstep;

namespace own_architecture_cases {

template <class P, class D, class Wide>
struct MixerClassifier;

struct MixerConfig : hs::TextConfig {
  static constexpr std::array model_types{"mixer"};
  template <class P, class D, class Wide>
  using Classifier = MixerClassifier<P, D, Wide>;

  hs::Index vocabulary = 100;
  hs::Index width = 16;
  hs::Index layers = 2;
  hs::Index window = 1;

  void visit_settings(hs::ConfigFile& file) {
    file("vocab_size", vocabulary);
    file("hidden_size", width);
    file.layer_count("num_hidden_layers", layers);
    file("attention.window", window);
    file.only("attention.dilated", "false");
  }

  hs::TextModelInfo describe() const {
    return {.class_name = "Mixer",
            .prefix = "mixer",
            .layers_path = "blocks",
            .word_tables = {"words.weight"},
            .shapeless_settings = {{"window", std::to_string(window)}},
            .layers = layers,
            .width = width,
            .max_tokens = 64,
            .learning_rate = 5e-3,
            .epochs = 60};
  }
};

template <class P, class D>
struct Block {
  hs::RmsNorm<P, D> norm;
  hs::MultiHeadAttention<P, D> attention;

  Block(const MixerConfig& config, hs::Index /*number*/)
      : norm(config.width), attention(config.width, 2, {.window = config.window, .rotary = hs::RotaryOptions{}}) {}

  hs::Activation<P, D> operator()(const hs::Activation<P, D>& x) const { return x + attention(norm(x)); }

  void visit(auto&& f) {
    f("norm", norm);
    f("attention", attention);
  }
};

template <class P, class D, class Wide>
struct MixerClassifier {
  MixerConfig settings;
  hs::Embedding<P, D> words{settings.vocabulary, settings.width};
  hs::LayerStack<Block, P, D, Wide> blocks{settings.layers, settings.wide_layers, settings};
  hs::Linear<P, D> classifier{settings.width, std::ssize(settings.labels)};

  explicit MixerClassifier(MixerConfig config) : settings(std::move(config)) {}

  hs::Activation<P, D> features(const hs::TokenBatch<D>& batch) const { return mean_pool(blocks(words(batch.ids()))); }
  hs::Activation<P, D> operator()(const hs::TokenBatch<D>& batch) const { return classifier(features(batch)); }
  const hs::Linear<P, D>& output() const { return classifier; }
  const MixerConfig& config() const { return settings; }

  void visit(auto&& f) {
    f("mixer.words", words);
    f("mixer.blocks", blocks);
    f("classifier", classifier);
  }
};

TEST_CASE("an architecture from outside the library is saved, fine-tuned by the text task, and opened again") {
  using P = hs::Precision<float>;
  const hs::Log quiet = [](std::string_view /*line*/) {};
  const hs::Context<hs::Cpu> context({.seed = 1, .log = quiet});
  const hs::test::TemporaryFolder scratch;
  const std::string folder = (scratch / "base").string();
  // Only the words' order tells the classes apart.
  const std::vector<std::string> texts{"dog bites man", "man bites dog", "cat bites man", "man bites cat"};
  const std::vector<std::string> labels{"usual", "news", "usual", "news"};
  MixerConfig config;
  config.labels = {"a", "b", "c"};
  config.window = 2;
  MixerClassifier<P, hs::Cpu, P> base(config);
  context.initialize(base);
  hs::save_pretrained(base, hs::Tokenizer::from_texts(texts, config.vocabulary), folder);
  CHECK_ERROR(hs::TextClassification::open(folder), "'mixer' is not supported");

  for (const hs::Index rank : {0, 2}) {
    const std::string output = (scratch / std::to_string(rank)).string();
    const auto task = hs::TextClassificationOf<MixerConfig>::open(folder, {.log = quiet});
    auto model = task.load<P>(context);
    const auto train = task.examples(texts, labels);
    CHECK(hs::fine_tune(model, train, train, {.lora = rank, .output = output}).evaluation["accuracy"] == 1);

    const auto saved = hs::read_config<MixerConfig>(output);
    CHECK(saved.window == 2);
    CHECK(saved.labels == std::vector<std::string>{"news", "usual"});
    const hs::TextClassifier<P, hs::Cpu, MixerConfig> classifier(rank > 0 ? output + "/adapter" : output);
    CHECK(hs::best_classes(classifier(texts)) == std::vector<std::int32_t>{1, 0, 1, 0});
  }

  config.window = 1;
  MixerClassifier<P, hs::Cpu, P> other(config);
  CHECK_ERROR(hs::load_pretrained(context, other, folder), "window 2");
  hs::test::write_file(scratch / "base/config.json", R"({"model_type": "mixer", "attention": {"dilated": true}})");
  CHECK_ERROR(hs::read_config<MixerConfig>(folder), "attention.dilated", "not supported");
}

}  // namespace own_architecture_cases
