// A whole training step (forward, backward, clipping and AdamW, with dropout on) on random weights.
// With HALFSTEP_BENCH_CSV and HALFSTEP_BENCH_VOCABULARY, the `text` cases draw shuffled batches of real texts.
#include <benchmark/benchmark.h>
#include <halfstep/halfstep.hpp>
#include <halfstep/text.hpp>

#include <cstdlib>

#include "../examples/support/peak_memory.hpp"

namespace hs = halfstep;

namespace {

constexpr hs::Index batch_size = 32, max_length = 128;

const hs::BertConfig distilbert{
    .architecture = hs::Architecture::distilbert, .layers = 6, .classifier_dropout = 0.2, .labels = {"0", "1"}};
const hs::BertConfig minilm{.width = 384, .layers = 6, .feed_forward = 1536, .labels = {"0", "1"}};

using Sequences = std::vector<std::vector<std::int32_t>>;

Sequences read_texts(const char* csv, const char* vocabulary) {
  const auto tokenizer = hs::Tokenizer::load(vocabulary);
  const auto table = hs::Table::read_csv(csv);
  Sequences texts;
  for (const auto& text : table.column("text")) texts.push_back(tokenizer.encode(text, {.max_length = max_length}).ids);
  return texts;
}

Sequences random_texts(hs::Index length) {
  Sequences texts(batch_size);
  for (hs::Index i = 0; i < batch_size * length; ++i)
    texts[i / length].push_back(static_cast<std::int32_t>(i * 7919 % 30522));
  return texts;
}

/// A length of 0 takes the real texts.
template <class P>
void train_step(benchmark::State& state, const hs::BertConfig& config, hs::Index length) {
  const char *csv = std::getenv("HALFSTEP_BENCH_CSV"), *vocabulary = std::getenv("HALFSTEP_BENCH_VOCABULARY");
  if (length == 0 && (csv == nullptr || vocabulary == nullptr)) {
    return state.SkipWithError(
        "set HALFSTEP_BENCH_CSV to a CSV file and HALFSTEP_BENCH_VOCABULARY to a tokenizer's folder");
  }
  const Sequences texts = length == 0 ? read_texts(csv, vocabulary) : random_texts(length);
  const hs::Context<hs::Cpu> context;
  hs::BertClassifier<P> model(config);
  context.initialize(model);
  hs::AdamW optimizer(model, {.lr = 2e-5, .clip_norm = 1});
  hs::StaticScaler scaler(std::is_same_v<typename P::compute, hs::half> ? 1024 : 1);

  hs::Index steps = 0, tokens = 0;
  const auto step = [&] {
    Sequences ids;
    std::vector<int> labels;
    for (const hs::Index row : hs::shuffled_order(std::ssize(texts), 0, steps++)) {
      if (std::ssize(ids) == batch_size) break;
      ids.push_back(texts[row]);
      labels.push_back(static_cast<int>(row % 2));
    }
    const hs::TokenBatch batch(context, ids);
    tokens += batch.tokens();
    scaler.backward(hs::cross_entropy(model(batch), labels));
    if (scaler.step(optimizer).skipped()) state.SkipWithError("a step was skipped, which would flatter the time");
  };
  step();
  step();
  tokens = 0;
  for ([[maybe_unused]] const auto iteration : state) step();

  state.SetLabel(context.description());
  state.counters["examples_per_second"] = {batch_size, benchmark::Counter::kIsIterationInvariantRate};
  state.counters["tokens"] = {static_cast<double>(tokens), benchmark::Counter::kAvgIterations};
  // The process's peak, so it is one case's only when that is run alone.
  state.counters["peak_mib"] = examples::peak_resident_mib();
}

template <class P>
void add_cases() {
  for (const auto& [name, config] : {std::pair{"distilbert", distilbert}, {"minilm", minilm}}) {
    for (const hs::Index length : {0, 64}) {
      const std::string title = std::string(name) + (length == 0 ? "/text/" : "/32x64/") + hs::precision_name<P>();
      // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it
      benchmark::RegisterBenchmark(title.c_str(), train_step<P>, config, length)
          ->Iterations(20)
          ->UseRealTime()
          ->Unit(benchmark::kMillisecond);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  add_cases<hs::Precision<float>>();
  add_cases<hs::Precision<hs::half>>();
  add_cases<hs::Precision<hs::bfloat16>>();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
}
