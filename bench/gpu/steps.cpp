// Trains one model with random weights on the GPU through the Trainer, with graphs and without, and prints its speed
// and memory as a line of JSON for each. A step is forward, backward, clipping and AdamW, with dropout on, from a batch
// on the host. The kit runs it.
#include <CLI/CLI.hpp>
#include <halfstep/cuda.hpp>
#include <halfstep/text.hpp>
#include <halfstep/vision.hpp>
#include <nlohmann/json.hpp>

#include <iostream>

#include "../any_model.hpp"

namespace hs = halfstep;
using hs::Index;

namespace {

using Sequences = hs::TokenBatch<hs::Cuda>::Sequences;
using Context = hs::Context<hs::Cuda>;

struct Flags {
  std::string model = "bert-base", precision = "bf16", texts, tokenizer;
  Index batch = 32, length = 128, steps = 20;
};

constexpr Index outside_mib = 32;  // cuBLASLt's workspace, which PyTorch counts among its tensors.
constexpr Index rounds = 4;        // The first is not timed.

std::vector<Index> labels_of(std::span<const Index> rows) {
  std::vector<Index> labels;
  for (const Index row : rows) labels.push_back(row % 2);
  return labels;
}

/// Real texts, which gpu_peer.py takes in the same order, or random tokens. Either way the batches of a round all
/// differ.
template <class P>
struct TextTask {
  bench::TextModel<P, hs::Cuda> model;
  Sequences all;

  explicit TextTask(const Flags& flags) : model(flags.model, flags.length) {
    if (!flags.texts.empty()) {
      constexpr Index stride = 7919, longest = 64;
      const auto tokenizer = hs::Tokenizer::load(flags.tokenizer);
      const std::vector<std::string> texts = hs::Table::read(flags.texts).column("text");
      if (texts.empty()) throw hs::Error(flags.texts + " has no rows");
      for (Index i = 0; i < flags.batch * flags.steps; ++i)
        all.push_back(tokenizer.encode(texts[i * stride % std::ssize(texts)], {.max_length = longest}).ids);
      return;
    }
    const auto vocabulary = static_cast<double>(model.vocabulary());
    all.resize(flags.batch * flags.steps);
    for (Index i = 0; i < std::ssize(all) * flags.length; ++i)
      all[i / flags.length].push_back(5 +
                                      static_cast<std::int32_t>((vocabulary - 5) * hs::detail::RandomKey{}.uniform(i)));
  }

  Index size_of(Index row) const { return std::ssize(all[row % std::ssize(all)]); }

  auto loss(const Context& context, std::span<const Index> rows) const {
    Sequences ids;
    for (const Index row : rows) ids.push_back(all[row % std::ssize(all)]);
    return model.loss(hs::TokenBatch(context, ids), labels_of(rows));
  }
};

template <class P>
struct ImageTask {
  bench::ImageModel<P, hs::Cuda> model;
  hs::HostTensor<std::uint8_t> images;

  explicit ImageTask(const Flags& flags)
      : model(flags.model, flags.length, 2), images{{flags.batch, flags.length, flags.length, 3}} {
    for (Index i = 0, size = images.shape.elements(); i < size; ++i)
      images.values.push_back(static_cast<std::uint8_t>(256 * hs::detail::RandomKey{}.uniform(i)));
  }

  static Index size_of(Index /*row*/) { return 1; }
  auto loss(const Context& context, std::span<const Index> rows) const {
    const hs::ImagePreprocessing& input = model.preprocessing();
    const auto pixels = hs::normalize_pixels<P>(context, images, input.mean, input.deviation);
    return hs::cross_entropy(model.logits(pixels), labels_of(rows));
  }
};

template <class Task>
struct RowNumbers {
  const Task& task;
  Index count;

  Index size() const { return count; }
  Index size_of(Index row) const { return task.size_of(row); }
  static std::vector<Index> batch(std::span<const Index> rows) { return {rows.begin(), rows.end()}; }
};

struct Stopwatch {
  std::vector<double> seconds{};
  double before = 0;

  void on_report(const hs::Progress& progress) {
    if (progress.skipped_steps > 0) throw hs::Error("a step was skipped, which would flatter the time");
    seconds.push_back(progress.seconds - std::exchange(before, progress.seconds));
  }
};

double used_mib() {
  std::size_t free = 0, total = 0;
  hs::detail::cuda::check(cudaMemGetInfo(&free, &total), "read the GPU's free memory");
  return static_cast<double>(total - free) / (1 << 20);
}

template <class P, class Task>
void measure(const Flags& flags) {
  const Context context({.seed = 1});
  Task task(flags);
  hs::for_each_parameter(task.model, [](const std::string& path, auto& parameter) {
    // Drawing a large model's normal numbers takes longer than timing it.
    if (parameter.shape().rank() == 2 && path.ends_with("weight"))
      hs::detail::Access::state(parameter)->initializer = hs::init::uniform(-0.035, 0.035);
  });
  context.initialize(task.model);
  context.synchronize();

  const double others_mib = used_mib() - static_cast<double>(context.memory().reserved_bytes) / (1 << 20);
  const auto start = std::chrono::steady_clock::now();
  hs::AdamW optimizer(task.model, {.lr = 2e-5, .clip_norm = 1});
  hs::StaticScaler scaler(std::is_same_v<typename P::compute, hs::half> ? 256 : 1);
  const auto fit = [&](Index steps, bool graphs) {
    Stopwatch watch;
    const hs::TrainerOptions options{
        .max_steps = steps, .batch = flags.batch, .shuffle = false, .report_every = flags.steps, .graphs = graphs};
    const auto loss = [&](const std::vector<Index>& rows) { return task.loss(context, rows); };
    hs::Trainer(context, optimizer, scaler, options)
        .fit(RowNumbers<Task>{task, rounds * flags.steps * flags.batch}, loss, watch);
    return watch.seconds;
  };
  fit(1, false);
  const std::chrono::duration<double> first = std::chrono::steady_clock::now() - start;
  const auto per_step = [&](double round) { return 1000 * round / static_cast<double>(flags.steps); };
  for (const bool graphs : {true, false}) {
    std::vector<double> seconds = fit(rounds * flags.steps, graphs);
    std::sort(seconds.begin() + 1, seconds.end());
    const nlohmann::json result{{"setting", graphs ? "graphs" : "no-graphs"},
                                {"first_step_s", first.count()},
                                {"first_round_ms", per_step(seconds[0])},
                                {"step_ms", per_step(seconds[rounds / 2])},
                                {"peak_mib", (context.memory().peak_bytes >> 20) + outside_mib},
                                {"reserved_mib", context.memory().reserved_bytes >> 20},
                                {"device_mib", used_mib() - others_mib}};
    std::cout << result << std::endl;
  }
}

template <class P>
void measure(const Flags& flags) {
  if (bench::takes_images(flags.model)) return measure<P, ImageTask<P>>(flags);
  measure<P, TextTask<P>>(flags);
}

}  // namespace

int main(int argc, char** argv) try {
  Flags flags;
  CLI::App app("Times whole training steps on the GPU");
  app.add_option("model", flags.model);
  app.add_option("--precision", flags.precision)->check(CLI::IsMember({"fp16", "bf16"}));
  app.add_option("--batch", flags.batch)->check(CLI::PositiveNumber);
  app.add_option("--length", flags.length, "Tokens in a sequence, or an image's side")->check(CLI::PositiveNumber);
  auto* tokenizer = app.add_option("--tokenizer", flags.tokenizer, "Its folder")->check(CLI::ExistingDirectory);
  app.add_option("--texts", flags.texts, "A table with the column 'text'")->check(CLI::ExistingFile)->needs(tokenizer);
  app.add_option("--steps", flags.steps, "In each of four rounds")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  if (flags.precision == "fp16") measure<hs::Precision<hs::half>>(flags);
  if (flags.precision == "bf16") measure<hs::Precision<hs::bfloat16>>(flags);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
