// Trains one model with random weights through the Trainer, and prints its plan, peak and speed as a line of JSON.
// A process has one peak, so it runs one case; compare/memory.py runs them all.
#include <CLI/CLI.hpp>
#include <halfstep/halfstep.hpp>
#include <halfstep/host/peak_memory.hpp>
#include <halfstep/models/bert/bert.hpp>
#include <nlohmann/json.hpp>

#include <iostream>

#include "median.hpp"
#include "models.hpp"
#include "precisions.hpp"

#ifdef HALFSTEP_WITH_CUDA
#include <halfstep/cuda.hpp>
#endif

namespace hs = halfstep;
using bench::median;
using hs::Index;

namespace {

struct Flags {
  std::string model = "bert-base", precision = "bf16", device = "cpu";
  Index batch = 16, micro_batch = 0, length = 128, warm_steps = 1, steps = 2, memory_limit = 0, lora = 0;
  bool answers = false, beside_frozen = false;
};

/// Each example is new. Ids follow Zipf's law, as words do, so most steps meet rows that have long been idle.
struct FreshText {
  Index count, length, vocabulary;

  Index size() const { return count; }
  Index size_of(Index /*row*/) const { return length; }
  hs::TokenBatch<>::Sequences batch(std::span<const Index> rows) const {
    hs::TokenBatch<>::Sequences ids;
    for (const Index row : rows) {
      const auto key = hs::detail::seeded(row, "text");
      ids.emplace_back(length);
      for (Index i = 0; i < length; ++i)
        ids.back()[i] = 1 + static_cast<std::int32_t>(std::pow(static_cast<double>(vocabulary - 2), key.uniform(i)));
    }
    return ids;
  }
};

template <class P, class D, class Model>
class Case {
 public:
  Case(const Flags& flags, const hs::BertConfig& config, bool frozen_words)
      : flags_(flags), model_(prepared(config, frozen_words)), optimizer_(model_, {.lr = 2e-5, .clip_norm = 1}) {
    context.initialize(model_);
  }

  /// Calls after_step(seconds).
  hs::Progress train(const std::function<void(double)>& after_step) {
    struct Timer {
      const std::function<void(double)>& after_step;
      double before = 0;
      void on_report(const hs::Progress& progress) {
        if (progress.skipped_steps > 0) throw hs::Error("a step was skipped, which would flatter the time");
        after_step(progress.seconds - std::exchange(before, progress.seconds));
      }
    };
    hs::Trainer trainer(context, optimizer_, scaler_,
                        {.batch = flags_.batch,
                         .micro_batch = flags_.micro_batch,
                         .shuffle = false,
                         .report_every = 1,
                         .memory_limit_bytes = flags_.memory_limit << 20});
    return trainer.fit(
        text(), [this](const auto& ids) { return loss(ids); }, Timer{after_step});
  }

  /// The seconds of one step, outside the Trainer.
  double step(Index number) {
    std::vector<Index> rows(flags_.batch);
    std::iota(rows.begin(), rows.end(), number * flags_.batch);
    const auto start = std::chrono::steady_clock::now();
    scaler_.backward(loss(text().batch(rows)));
    if (scaler_.step(optimizer_).skipped()) throw hs::Error("a step was skipped, which would flatter the time");
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  const hs::Context<D> context;

 private:
  Model prepared(const hs::BertConfig& config, bool frozen_words) const {
    Model model(config);
    if (frozen_words) hs::freeze(model, {"*word_embedding*"});
    if (flags_.lora > 0)
      hs::freeze(model.encoder), hs::add_lora(model.encoder, {.match = {"*layer.*"}, .rank = flags_.lora});
    return model;
  }

  FreshText text() const {
    return {flags_.batch * (flags_.warm_steps + flags_.steps), flags_.length, model_.config().vocabulary};
  }

  hs::Loss<D> loss(const hs::TokenBatch<>::Sequences& ids) const {
    const auto outputs = model_(hs::TokenBatch(context, ids));
    std::vector<Index> labels;
    for (const auto& tokens : ids) labels.insert(labels.end(), flags_.answers ? 2 : 1, tokens[0] % 2);
    if constexpr (requires { outputs.span; }) {
      return hs::position_cross_entropy(outputs.span, labels);
    } else {
      return hs::cross_entropy(outputs, labels);
    }
  }

  const Flags& flags_;
  Model model_;
  hs::AdamW optimizer_;
  hs::StaticScaler scaler_{std::is_same_v<typename P::compute, hs::half> ? 256.0 : 1.0};
};

template <class P, class D, class Model>
nlohmann::ordered_json measure(const Flags& flags, const hs::BertConfig& config) {
  Case<P, D, Model> run(flags, config, false);
  std::vector<double> seconds;
  if (flags.beside_frozen) {
    // Frozen rows have no past, so that side needs no long warm-up.
    Case<P, D, Model> frozen(flags, config, true);
    std::vector<double> ratios;
    frozen.step(0);
    for (Index i = 0; i < flags.warm_steps; ++i) run.step(i);
    for (Index i = flags.warm_steps; i < flags.warm_steps + flags.steps; ++i) {
      seconds.push_back(run.step(i));
      ratios.push_back(seconds.back() / frozen.step(i));
    }
    return {{"ms", 1000 * median(seconds)}, {"of_frozen", median(ratios)}};
  }
  Index done = 0, allocations = 0;
  const hs::MemoryPlan plan = run.train([&](double time) {
                                   if (++done == 1) allocations = run.context.memory().system_allocations;
                                   if (done > flags.warm_steps) seconds.push_back(time);
                                 })
                                  .plan;
  const hs::MemoryUse use = run.context.memory();
  const double peak =
      std::is_same_v<D, hs::Cpu> ? hs::detail::peak_resident_mib() : static_cast<double>(use.reserved_bytes >> 20);
  return {{"ms", 1000 * median(seconds)},
          {"peak_mib", std::lround(peak)},
          {"planned_mib", hs::detail::in_mib(plan.total())},
          {"activations_mib", hs::detail::in_mib(plan.activations)},
          {"arena_peak", use.peak_bytes},
          {"planned_arena_peak", plan.tensors()},
          {"micro_batch", plan.micro_batch},
          {"recompute", plan.recompute},
          {"late_allocations", use.system_allocations - allocations}};
}

template <class D>
nlohmann::ordered_json measure_on(const Flags& flags) {
  hs::BertConfig config = bench::config_of(flags.model, flags.length);
  config.span_head.emplace();
  return bench::in_precision<D>(flags.precision, [&]<class P>(P /*policy*/) {
    return flags.answers ? measure<P, D, hs::BertAnswerer<P, D>>(flags, config)
                         : measure<P, D, hs::BertClassifier<P, D>>(flags, config);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  Flags flags;
  CLI::App app("Measures the memory and speed of training one model");
  app.option_defaults()->always_capture_default();
  app.add_option("--model", flags.model, "bert, xlm-r or xlnet, with -base or -large; minilm; distilbert");
  app.add_option("--precision", flags.precision)->check(CLI::IsMember(bench::precision_names));
  app.add_option("--device", flags.device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--batch", flags.batch)->check(CLI::PositiveNumber);
  app.add_option("--micro-batch", flags.micro_batch);
  app.add_option("--length", flags.length)->check(CLI::PositiveNumber);
  app.add_option("--warm-steps", flags.warm_steps, "Steps that are not timed")->check(CLI::NonNegativeNumber);
  app.add_option("--steps", flags.steps)->check(CLI::PositiveNumber);
  app.add_option("--memory-limit", flags.memory_limit, "MiB");
  app.add_option("--lora", flags.lora, "The adapters' rank");
  app.add_flag("--answers", flags.answers, "The head for questions, in place of a classifier");
  app.add_flag("--beside-frozen", flags.beside_frozen, "Take turns with a model whose word embeddings are frozen");
  CLI11_PARSE(app, argc, argv);
  if (flags.device == "cpu") {
    std::cout << measure_on<hs::Cpu>(flags) << '\n';
    return 0;
  }
#ifdef HALFSTEP_WITH_CUDA
  std::cout << measure_on<hs::Cuda>(flags) << '\n';
#else
  throw hs::Error("this program was built without CUDA");
#endif
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
