#include <halfstep/io/safetensors.hpp>
#include <halfstep/tasks.hpp>
#include <support/device.hpp>

namespace halfstep::test::embeddings_cases {
namespace {

using Task = TextEmbeddingOf<BertConfig>;
using Texts = std::vector<std::string>;

const Log quiet = [](std::string_view /*line*/) {};

#ifdef __has_feature
constexpr bool has_address_sanitizer = __has_feature(address_sanitizer);
#else
constexpr bool has_address_sanitizer = false;
#endif

Task open_tiny() { return Task::open(data_path("tiny-distilbert").string(), {.log = quiet}); }

Texts random_texts(Index count, unsigned seed) {
  std::mt19937 random(seed);
  Texts texts(count);
  for (std::string& text : texts) {
    for (auto words = 20 + random() % 15; words > 0; --words) text += {static_cast<char>('a' + random() % 26), ' '};
  }
  return texts;
}

Values weights_of(const TaskModel<TextEmbedding>& model) {
  const TemporaryFolder folder;
  model.save(folder.path());
  const detail::TensorArchive archive(folder / "model.safetensors");
  Values all;
  for (const std::string& name : archive.names()) {
    Index size = 1;
    for (const auto length : archive.shape(name)) size *= static_cast<Index>(length);
    std::vector<float> own(size);
    archive.read(name, 0, std::span(own));
    all.insert(all.end(), own.begin(), own.end());
  }
  return all;
}

}  // namespace

TEST_CASE("a batch of 1,024 under a tight memory limit gives the unsplit gradient, with dropout on") {
  const Task task = open_tiny();
  const auto triplets = task.examples(random_texts(1024, 1), random_texts(1024, 2), random_texts(1024, 3));
  const Values before = weights_of(task.load<Fp32>(Context<Cpu>({.log = quiet})));
  // One step of SGD at a large rate, so that the change in the weights is the gradient with all its digits.
  FineTuneOptions options{.max_steps = 1,
                          .batch = 1024,
                          .optimizer = OptimizerKind::sgd,
                          .lr = 1000,
                          .weight_decay = 0,
                          .warmup = 0,
                          .clip_norm = 0};
  const auto step = [&] {
    auto model = task.load<Fp32>(Context<Cpu>({.seed = 1, .log = quiet}));
    const Progress progress = fine_tune(model, triplets, {}, options).progress;
    Values change = weights_of(model);
    std::transform(change.begin(), change.end(), before.begin(), change.begin(), std::minus{});
    return std::pair(progress, change);
  };
  const auto [whole, whole_change] = step();
  REQUIRE(whole.plan.micro_batch == 1024);

  if (has_address_sanitizer) {
    // The limit is for the whole process, which then grows by all that it frees.
    options.micro_batch = 300;
  } else {
    const std::vector models{task.load<Fp32>(Context<Cpu>({.log = quiet}))};
    const MemoryPlan plan = plan_task(models, {.train = triplets}, options).plans[0].second;
    options.memory_limit_bytes = plan.total() - plan.activations * 3 / 5;
  }
  options.recompute = true;
  const auto [split, split_change] = step();
  CHECK(split.plan.micro_batch < 1024);
  if (!has_address_sanitizer) CHECK(split.plan.total() <= options.memory_limit_bytes);
  CHECK(relative_error(Values{split.epoch_loss}, {whole.epoch_loss}) <= bound<Fp32>(0));
  // The sums over some 90,000 tokens are taken in another order.
  CHECK(relative_error(split_change, whole_change) <= bound<Fp32>(0, std::sqrt(90'000)));
}

TEST_CASE("the loss and the ranks follow from the embeddings, and other matches are no rivals") {
  const Task task = open_tiny();
  // The first two rows share their positive, and the last two their anchor.
  const Texts anchors{"a b", "c", "d e f", "d e f"};
  const Texts positives{"g", "G", "h i", "j"};
  const std::vector<std::vector<Index>> rivals{{0, 2, 3}, {1, 2, 3}, {2, 0}, {3, 0}};
  const auto model = task.load<Fp32>(Context<Cpu>({.log = quiet}));
  const auto of_anchors = model.predict(task.examples(anchors));
  const auto of_positives = model.predict(task.examples(positives));
  const auto dot = [](const std::vector<float>& a, const std::vector<float>& b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  };

  double loss = 0;
  double reciprocal_ranks = 0;
  for (Index row = 0; row < 4; ++row) {
    const auto logit = [&](Index other) {
      const std::vector<float>& anchor = of_anchors[row];
      const std::vector<float>& positive = of_positives[other];
      return 20 * dot(anchor, positive) / std::sqrt(dot(anchor, anchor) * dot(positive, positive));
    };
    double total = 0;
    double rank = 0;
    for (const Index other : rivals[row]) {
      total += std::exp(logit(other));
      rank += logit(other) >= logit(row) ? 1 : 0;
    }
    loss += (std::log(total) - logit(row)) / 4;
    reciprocal_ranks += 1 / rank / 4;
  }
  const Evaluation evaluation = model.evaluate(task.examples(anchors, positives));
  CHECK(std::abs(evaluation["valid_loss"] - loss) <= 20 * bound<Fp32>(0));
  CHECK(evaluation["mrr"] == doctest::Approx(reciprocal_ranks));
  CHECK_ERROR(task.examples(anchors, {"a"}), "4 anchors");
}

}  // namespace halfstep::test::embeddings_cases
