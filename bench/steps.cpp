// Whole steps on random weights. Training is forward, backward, clipping and AdamW, with dropout on.
// With HALFSTEP_BENCH_CSV and HALFSTEP_BENCH_VOCABULARY, the `text` cases take shuffled batches of real texts.
#include <halfstep/halfstep.hpp>
#include <halfstep/text.hpp>

#include <cstdlib>

#include "../examples/support/peak_memory.hpp"
#include "peaks.hpp"

namespace hs = halfstep;
using hs::Index;

namespace {

using Sequences = hs::TokenBatch<>::Sequences;

struct Workload {
  const char* model;
  Index batch, length;  ///< A length of 0 takes the real texts.
  Index steps;
};

hs::BertConfig config_of(const std::string& model) {
  hs::BertConfig config{.labels = {"0", "1"}};
  if (model != "bert-base") config.layers = 6;
  if (model == "distilbert") config.architecture = hs::Architecture::distilbert;
  if (model == "minilm") config.width = 384, config.feed_forward = 1536;
  return config;
}

/// A prime stride shuffles the texts, in a way that compare/peer.py repeats.
std::vector<Sequences> batches_of(const Workload& work) {
  constexpr Index stride = 7919;
  std::vector<Sequences> batches(work.steps, Sequences(work.batch));
  if (work.length > 0) {
    for (Index i = 0; i < work.steps * work.batch * work.length; ++i) {
      const Index row = i / work.length;
      batches[row / work.batch][row % work.batch].push_back(static_cast<std::int32_t>(i * stride % 30522));
    }
    return batches;
  }
  const char *csv = std::getenv("HALFSTEP_BENCH_CSV"), *vocabulary = std::getenv("HALFSTEP_BENCH_VOCABULARY");
  if (csv == nullptr || vocabulary == nullptr) {
    throw hs::Error("set HALFSTEP_BENCH_CSV to a CSV file and HALFSTEP_BENCH_VOCABULARY to a tokenizer's folder");
  }
  const auto tokenizer = hs::Tokenizer::load(vocabulary);
  const std::vector<std::string> texts = hs::Table::read_csv(csv).column("text");
  if (texts.empty()) throw hs::Error(std::string(csv) + " has no rows");
  for (Index i = 0; i < work.steps * work.batch; ++i) {
    batches[i / work.batch][i % work.batch] =
        tokenizer.encode(texts[i * stride % std::ssize(texts)], {.max_length = 128}).ids;
  }
  return batches;
}

/// The arithmetic that is executed in products and attention: the last layer has a query for the first token only.
double flops_of(const hs::BertConfig& config, const Sequences& batch, bool training) {
  const Index width = config.width;
  Index in_products = 0, in_attention = 0;
  for (const auto& sequence : batch) {
    const Index length = std::ssize(sequence), queries = (config.layers - 1) * length + 1;
    in_products +=
        2 * width * (config.layers * length * width + queries * (width + config.feed_forward)) + width * width;
    in_attention += queries * length * width;
  }
  return 2 * static_cast<double>(training ? 3 * in_products + 7 * in_attention : in_products + 2 * in_attention);
}

template <class P>
void time_steps(benchmark::State& state, const Workload& work, bool training) try {
  const std::vector<Sequences> batches = batches_of(work);
  const hs::Context<hs::Cpu> context({.inference = !training});
  hs::BertClassifier<P> model(config_of(work.model));
  context.initialize(model);
  hs::AdamW optimizer(model, {.lr = 2e-5, .clip_norm = 1});
  hs::StaticScaler scaler(std::is_same_v<typename P::compute, hs::half> ? 1024 : 1);
  std::vector<int> labels(work.batch);
  for (int i = 0; i < work.batch; ++i) labels[i] = i % 2;

  Index done = 0;
  const auto step = [&] {
    const Sequences& ids = batches[done++ % work.steps];
    const auto logits = model(hs::TokenBatch(context, ids));
    if (training) {
      scaler.backward(hs::cross_entropy(logits, labels));
      if (scaler.step(optimizer).skipped()) throw hs::Error("a step was skipped, which would flatter the time");
    } else {
      benchmark::DoNotOptimize(logits.to_vector());
    }
    return flops_of(model.config(), ids, training);
  };
  const auto start = std::chrono::steady_clock::now();
  step();
  state.counters["first_ms"] =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  bench::measure(state, "FLOP", bench::peak_flops, step);
  state.SetLabel(context.description());
  state.counters["examples"] = {static_cast<double>(work.batch), benchmark::Counter::kIsIterationInvariantRate};
  // The process's peak, so it is one case's only when that is run alone.
  state.counters["peak_mib"] = examples::peak_resident_mib();
} catch (const hs::Error& error) {
  state.SkipWithError(error.what());
}

template <class P>
void add_cases() {
  const auto add = [](const Workload& work, bool training) {
    const std::string shape = work.length == 0 ? "text" : hs::detail::message(work.batch, "x", work.length);
    bench::add(
        hs::detail::message(training ? "train/" : "infer/", work.model, "/", shape, "/", hs::precision_name<P>()),
        [=](benchmark::State& state) { time_steps<P>(state, work, training); })
        ->Iterations(work.steps);
  };
  for (const Workload& work : {Workload{"bert-base", 16, 128, 3},
                               {"minilm", 32, 64, 8},
                               {"minilm", 4, 64, 30},
                               {"minilm", 320, 64, 1},
                               {"distilbert", 32, 0, 10},
                               {"minilm", 32, 0, 20}}) {
    add(work, true);
  }
  for (const Workload& work : {Workload{"bert-base", 1, 128, 20}, {"minilm", 1, 16, 500}}) add(work, false);
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run(argc, argv, []<class P>(P /*policy*/) { add_cases<P>(); });
}
