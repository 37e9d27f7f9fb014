// The time that the Trainer spends between two steps, on the always-on checks and on logging every step.
#include <halfstep/files.hpp>
#include <halfstep/models/bert/bert.hpp>

#include "measure.hpp"
#include "models.hpp"

namespace hs = halfstep;
using hs::Index;

namespace {

/// The first callback. It runs until the next forward pass begins.
struct Stopwatch {
  std::function<void(const hs::Progress&)> checks;
  std::optional<bench::Clock::time_point> started{};
  double seconds = 0;

  void on_report(const hs::Progress& progress) {
    started = bench::Clock::now();
    checks(progress);
  }
  void stop() {
    if (started) seconds += bench::seconds_since(*std::exchange(started, std::nullopt));
  }
};

struct Rows {
  Index count;
  Index size() const { return count; }
  static std::vector<Index> batch(std::span<const Index> rows) { return {rows.begin(), rows.end()}; }
};

/// On the shortest training step that `steps` has, where the share is largest.
template <class P>
void time_logging(benchmark::State& state) {
  constexpr Index batch = 4, length = 64, steps = 200;
  const auto folder = std::filesystem::temp_directory_path() / hs::detail::message("halfstep-logging-", ::getpid());
  const hs::Context<hs::Cpu> context;
  hs::BertClassifier<P> model(bench::config_of("minilm", length));
  context.initialize(model);
  hs::AdamW optimizer(model, {.lr = 2e-5, .clip_norm = 1});
  hs::LossScaler<P> scaler;
  // The Trainer has made these checks just before the callbacks, so they are made again on the clock.
  Stopwatch watch{[&](const hs::Progress& progress) {
    hs::detail::look_for_trouble(hs::detail::runtime_of(context), hs::detail::state_of(optimizer), progress);
  }};
  const auto loss = [&](const std::vector<Index>& rows) {
    watch.stop();
    hs::TokenBatch<>::Sequences ids;
    std::vector<std::int32_t> labels;
    for (const Index row : rows) ids.emplace_back(length, row), labels.push_back(static_cast<std::int32_t>(row % 2));
    return hs::cross_entropy(model(hs::TokenBatch(context, ids)), labels);
  };
  hs::Trainer trainer(context, optimizer, scaler, {.batch = batch, .report_every = 1});
  for ([[maybe_unused]] const auto iteration : state) {
    const double seconds =
        trainer.fit(Rows{batch * steps}, loss, watch, hs::RunLog(folder), hs::Checkpoints(model, folder / "saved"))
            .seconds;
    state.SetIterationTime(seconds / steps);
    state.counters["logging_us"] = 1e6 * watch.seconds / (steps - 1);
    state.counters["percent"] = 100 * watch.seconds / seconds;
  }
  std::filesystem::remove_all(folder);
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run(argc, argv, []<class P>(P /*policy*/) {
    if constexpr (std::is_same_v<P, hs::Precision<hs::bfloat16>>)
      bench::add("logging/minilm/4x64/bf16", time_logging<P>)->Iterations(1);
  });
}
