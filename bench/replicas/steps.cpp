// Under mpirun: BERT-base in bf16, with one thread and 16 x 128 tokens for each rank. Steps of the ranks together take
// turns with steps of each by itself. Prints a line of JSON; ddp_peer.py is PyTorch's side.
#include <CLI/CLI.hpp>
#include <halfstep/halfstep.hpp>
#include <halfstep/models/bert/bert.hpp>
#include <halfstep/mpi.hpp>

#include <iostream>

#include "../median.hpp"
#include "../models.hpp"

namespace hs = halfstep;
using hs::Index;

namespace {

using P = hs::Precision<hs::bfloat16>;
constexpr Index batch = 16, length = 128;

struct Side {
  hs::Context<hs::Cpu> context;
  hs::BertClassifier<P> model{bench::config_of("bert-base", length)};
  hs::AdamW optimizer{model, {.lr = 2e-5, .clip_norm = 1}};
  hs::NoScaler scaler;
  std::vector<double> seconds;

  explicit Side(const hs::Replicas& replicas) : context({.threads = 1, .replicas = replicas}) {
    context.initialize(model);
  }

  /// Until the slowest rank has finished.
  void step(const hs::Replicas& world) {
    const auto key = hs::detail::seeded(seconds.size(), "text").fork(world.rank());
    hs::TokenBatch<>::Sequences ids(batch);
    for (Index i = 0; i < batch * length; ++i)
      ids[i / length].push_back(static_cast<std::int32_t>(30522 * key.uniform(i)));
    world.any(false);
    const auto start = std::chrono::steady_clock::now();
    scaler.step(hs::cross_entropy(model(hs::TokenBatch(context, ids)), std::vector<int>(batch, world.rank() % 2)),
                optimizer);
    world.any(false);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }

  /// Of the moments and the master weights.
  Index optimizer_bytes() {
    Index bytes = 0;
    for (const auto& tensor : hs::detail::state_of(optimizer).tensors()) {
      bytes += tensor.moments[0].size() + tensor.moments[1].size();
      if (tensor.parameter->master) bytes += tensor.parameter->size() * Index{sizeof(P::master)};
    }
    return bytes;
  }
};

/// Leaves out the first turn, which also takes the memory.
double steady(const std::vector<double>& turns) { return bench::median({turns.begin() + 1, turns.end()}); }

}  // namespace

int main(int argc, char** argv) try {
  hs::ReplicaOptions options;
  int steps = 5;
  CLI::App app("Times replicas beside independent processes");
  app.add_flag("--shard", options.shard);
  app.add_flag("--bf16-gradients", options.bf16_gradients);
  app.add_option("--steps", steps, "Timed, after one that is not")->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);

  const hs::Replicas world = hs::mpi_replicas(options);
  Side together(world), alone({});
  std::vector<double> efficiencies;  // Turn by turn, since a shared machine's speed drifts.
  for (int step = 0; step <= steps; ++step) {
    together.step(world), alone.step(world);
    efficiencies.push_back(alone.seconds.back() / together.seconds.back());
  }
  const auto bytes = world.gather([&] { return std::vector{together.optimizer_bytes()}; });
  if (world.rank() > 0) return 0;
  std::cout << "{\"ranks\":" << world.size() << ",\"ms\":" << 1000 * steady(together.seconds)
            << ",\"alone_ms\":" << 1000 * steady(alone.seconds) << ",\"efficiency\":" << steady(efficiencies)
            << ",\"most_optimizer_mib\":" << (*std::max_element(bytes.begin(), bytes.end()) >> 20)
            << ",\"alone_optimizer_mib\":" << (alone.optimizer_bytes() >> 20) << "}\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
