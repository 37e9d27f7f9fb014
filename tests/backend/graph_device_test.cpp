// The Trainer's steps as CUDA graphs. A CPU has none, and must not mind the option.
#include <halfstep/models/bert/bert.hpp>
#include <support/device.hpp>

namespace halfstep::test::graph_cases {
namespace {

using Sequences = TokenBatch<D>::Sequences;

struct Texts {
  Index count;

  Index size() const { return count; }
  static Index size_of(Index row) { return 2 + row * 7 % 11; }
  static Sequences batch(std::span<const Index> rows) {
    Sequences ids;
    for (const Index row : rows) {
      ids.emplace_back(size_of(row));
      for (Index i = 0; i < size_of(row); ++i) ids.back()[i] = static_cast<int>((row * 31 + i * i) % 50);
    }
    return ids;
  }
};

template <class P>
struct Run {
  std::string said;
  Context<D> context;
  BertClassifier<P, D> model;
  AdamW optimizer{model, {.clip_norm = 1, .schedule = {2, 36, Decay::cosine}}};
  DynamicScaler scaler{{.scale = 256}};
  Index calls = 0;  ///< Of the loss.

  explicit Run(ContextOptions options = {}, Index layers = 1)
      : context((
            options.log = [this](std::string_view line) { (said += line) += '\n'; }, options)),
        model({.vocabulary = 50,
               .width = 32,
               .layers = layers,
               .heads = 1,
               .feed_forward = 32,
               .positions = 16,
               .labels = {"a", "b"}}) {
    context.initialize(model);
  }

  /// `change(logits, call)` is a user's own code.
  template <class Change, class... Callbacks>
  Progress fit(const TrainerOptions& options, Index examples, const Change& change, Callbacks&&... callbacks) {
    const auto loss = [&](const Sequences& ids) {
      std::vector<int> labels;
      labels.reserve(ids.size());
      for (const auto& text : ids) labels.push_back(text[0] % 2);
      const auto logits = model(TokenBatch(context, ids));
      return cross_entropy(context.planning() ? logits : change(logits, calls++), labels);
    };
    return Trainer(context, optimizer, scaler, options).fit(Texts{examples}, loss, callbacks...);
  }
};

const auto unchanged = [](const auto& logits, Index /*call*/) { return logits; };

/// Trains with graphs and without, and returns what the first said and did.
template <class P, class Change>
std::pair<std::string, Progress> same_bits(const ContextOptions& context, TrainerOptions options, Index examples,
                                           const Change& change) {
  Run<P> replayed(context), eager(context);
  const Progress end = replayed.fit(options, examples, change);
  options.graphs = false;
  CHECK(eager.fit(options, examples, change).epoch_loss == end.epoch_loss);
  CHECK(weights_of(replayed.model) == weights_of(eager.model));
  CHECK(replayed.scaler.scale() == eager.scaler.scale());
  CHECK(eager.said.find("eagerly") == std::string::npos);
  return {replayed.said, end};
}

}  // namespace

TEST_CASE("graphs change no bit, with changing lengths, accumulation, a skipped step and a user's branches") {
  const auto change = [](const Activation<Fp16, D>& logits, Index call) {
    if (call == 7) return (logits - logits.detach()) * 1e6;  // Only its gradient overflows.
    return call % 3 == 0 ? tanh(logits) : logits;
  };
  for (const bool separate : {false, true}) {
    const auto [said, end] =
        same_bits<Fp16>({.separate_allocations = separate}, {.batch = 4, .micro_batch = 2}, 29, change);
    CHECK(end.skipped_steps == 1);
    CHECK(said.find("eagerly") == std::string::npos);
  }
}

TEST_CASE("a loss that reads values runs eagerly, and a GPU says so") {
  const auto [said, end] = same_bits<Fp16>({}, {.batch = 2}, 8, [](const Activation<Fp16, D>& logits, Index /*call*/) {
    return logits * static_cast<double>(1 + logits.to_vector()[0]);
  });
  CHECK((said.find("the loss reads values on the host") != std::string::npos) == detail::is_gpu<D>);
}

TEST_CASE("a step may upload more than the last, and have more kinds of graph than are kept") {
  same_bits<Fp32>({}, {.batch = 1}, 36, [](Activation<Fp32, D> logits, Index call) {
    for (Index i = 0; i < call; ++i) logits = logits * 1.01;
    if (call != 3) return logits;
    const auto ends = logits.context().input<Fp32>(sequence(300000, 1), {150000, 2});
    return logits + slice(ends, 0, 0, 1) + slice(ends, 0, 149999, 150000);
  });
}

TEST_CASE("after a loss throws in the middle of a graph, training goes on as it would have without one") {
  std::vector<Values> weights;
  for (const bool graphs : {true, false}) {
    Run<Fp16> run;
    const auto throwing = [](const Activation<Fp16, D>& logits, Index call) {
      if (call == 5) throw Error("a bad example");
      return logits;
    };
    CHECK_THROWS_WITH(run.fit({.batch = 2, .micro_batch = 1, .graphs = graphs}, 8, throwing), "a bad example");
    run.fit({.batch = 2, .graphs = graphs}, 4, throwing);
    weights.push_back(weights_of(run.model));
  }
  CHECK(weights[0] == weights[1]);
}

#ifdef HALFSTEP_WITH_CUDA
// Far too slow for a simulator, which has only one kernel for products anyway.
TEST_CASE("graphs change no bit where cuBLASLt changes its kernels with the number of tokens" *
          doctest::skip(std::getenv("HALFSTEP_TEST_LARGE") == nullptr)) {
  struct Growing : Texts {
    static Index size_of(Index row) { return 8 + row / 32 * 7 % 45 + row % 3; }
    static std::vector<Index> batch(std::span<const Index> rows) { return {rows.begin(), rows.end()}; }
  };
  std::vector<Values> weights;
  for (const bool graphs : {true, false}) {
    const Context<D> context;
    BertClassifier<Fp16, D> model({.vocabulary = 50, .layers = 2, .labels = {"a", "b"}});
    context.initialize(model);
    AdamW optimizer(model, {.lr = 1e-5});
    StaticScaler scaler(256);
    const auto loss = [&](std::vector<Index> rows) {
      Sequences ids;
      for (Index& row : rows) ids.emplace_back(Growing::size_of(row), row % 50), row %= 2;
      return cross_entropy(model(TokenBatch(context, ids)), rows);
    };
    CHECK(Trainer(context, optimizer, scaler, {.shuffle = false, .graphs = graphs})
              .fit(Growing{{32 * 90}}, loss)
              .skipped_steps == 0);
    weights.push_back(weights_of(model));
  }
  CHECK(weights[0] == weights[1]);
}

TEST_CASE("graphs work on the caller's stream, and the legacy stream says that it has none") {
  const auto stream = detail::cuda::make_stream();
  CHECK(same_bits<Fp16>({.stream = stream.get()}, {.batch = 2}, 6, unchanged).first.find("eagerly") ==
        std::string::npos);
  CHECK(same_bits<Fp16>({.stream = cudaStreamLegacy}, {.batch = 2}, 6, unchanged).first.find("eagerly") !=
        std::string::npos);
}

TEST_CASE("no step uploads from pageable memory, with graphs or without") {
  for (const bool graphs : {true, false}) {
    Run<Fp16> run;
    uploads.reset();
    run.fit({.batch = 2, .graphs = graphs}, 6, unchanged);
    CHECK(uploads.pinned > 0);
    CHECK(uploads.pageable == 0);
  }
}

TEST_CASE("uploads keep their values when they refill, outgrow and exceed the pinned memory") {
  using detail::cuda::PinnedUploads;
  const auto context = make_context();
  std::vector<std::vector<std::uint32_t>> sent;
  std::vector<detail::Buffer<std::uint32_t>> arrived;
  constexpr Index most_of_a_slab = PinnedUploads::smallest_slab * 3 / 4;
  for (const Index bytes : {most_of_a_slab, most_of_a_slab, Index{4}, most_of_a_slab, 2 * most_of_a_slab,
                            PinnedUploads::largest_slab + 4}) {
    std::vector<std::uint32_t>& values = sent.emplace_back(bytes / 4);
    for (std::size_t i = 0; i < values.size(); i += 1024) values[i] = static_cast<std::uint32_t>(i + sent.size());
    arrived.push_back(detail::Buffer<std::uint32_t>::copy_of(detail::runtime_of(context), values));
  }
  for (std::size_t i = 0; i < sent.size(); ++i) CHECK((arrived[i].read() == sent[i]));
}

namespace {

/// Puts other functions in the driver's place for as long as it lives.
class MockDriver {
 public:
  explicit MockDriver(const detail::cuda::Driver& mock) : real_(std::exchange(detail::cuda::driver(), mock)) {}
  MockDriver(const MockDriver&) = delete;
  MockDriver& operator=(const MockDriver&) = delete;
  ~MockDriver() { detail::cuda::driver() = real_; }

 private:
  detail::cuda::Driver real_;
};

bool has_two_gpus() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count >= 2;
}

}  // namespace

TEST_CASE("a context on another GPU goes back to the thread's own only if that has a CUDA context" *
          doctest::skip(!has_two_gpus())) {
  static int first_is_active = 0;
  const MockDriver mock({.context_state = [](CUdevice device, unsigned* /*flags*/, int* active) {
    *active = device == 0 ? first_is_active : 1;
    return CUDA_SUCCESS;
  }});
  for (const bool active : {false, true}) {
    first_is_active = active ? 1 : 0;
    const Context<D> context({.device_index = 1});
    CHECK((context.input<Fp32>({3}, {1}) * 2).to_vector()[0] == 6);
    int current = -1;
    REQUIRE(cudaGetDevice(&current) == cudaSuccess);
    CHECK(current == (active ? 0 : 1));
    REQUIRE(cudaSetDevice(0) == cudaSuccess);
  }
}

TEST_CASE("two executables take turns for a graph, and other cluster shapes get their own") {
  const auto stream = detail::cuda::make_stream();
  const Context<D> context({.stream = stream.get()});
  const auto x = context.input<Fp32>({3}, {1});
  CHECK((x * 2).to_vector()[0] == 6);
  REQUIRE(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeRelaxed) == cudaSuccess);
  const auto captured = x + x;
  cudaGraph_t graph = nullptr;
  REQUIRE(cudaStreamEndCapture(stream.get(), &graph) == cudaSuccess);
  const detail::cuda::Shared<cudaGraph_t> owner(graph, cudaGraphDestroy);

  static unsigned cluster_width = 0;
  const MockDriver mock(
      {.node_attribute = [](CUgraphNode /*node*/, CUkernelNodeAttrID attribute, CUkernelNodeAttrValue* value) {
        if (attribute == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) value->clusterDim = {cluster_width, 1, 1};
        return CUDA_SUCCESS;
      }});
  detail::cuda::GraphCache cache;
  const auto executable = [&](unsigned width) {
    cluster_width = width;
    return cache.executable_for(graph, detail::cuda::with_cluster_shapes({}, graph).value);
  };
  const std::array all{executable(1), executable(1), executable(2), executable(1), executable(1)};
  CHECK(all[0] != all[1]);
  CHECK((all[2] != all[0] && all[2] != all[1]));
  CHECK(all[3] == all[0]);
  CHECK(all[4] == all[1]);
}

// programs/cuda_counters.sh reads a simulator's counters for two steps and a forward pass, which no report follows.
TEST_CASE("a steady step takes no memory") {
  const char* layers = std::getenv("HALFSTEP_TEST_LAYERS");
  Run<Fp16> run({}, layers != nullptr ? std::stoi(layers) : 2);
  struct Counter {
    const Context<D>& context;
    Index allocations = 0;
    void on_report(const Progress& /*progress*/) {
      allocations = context.memory().system_allocations;
      cudaProfilerStart();
    }
  } counter{run.context};
  const auto ending = [](const Activation<Fp16, D>& logits, Index call) {
    return call < 6 ? logits : throw Error("end");
  };
  CHECK_THROWS_WITH(run.fit({.batch = 4, .report_every = 4}, 32, ending, counter), "end");
  cudaProfilerStop();
  CHECK(run.context.memory().system_allocations == counter.allocations);
}
#endif

}  // namespace halfstep::test::graph_cases
