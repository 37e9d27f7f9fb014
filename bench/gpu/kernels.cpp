// The kernels of a transformer's step, timed with CUDA events on 16,384 tokens of width 768, which no cache holds.
// `copy` and the first product show what the GPU can do. --tiny takes sizes that a simulator can run.
#include <benchmark/benchmark.h>
#include <halfstep/cuda.hpp>
#include <halfstep/halfstep.hpp>

namespace hs = halfstep;
namespace kernel = hs::detail::kernel;
using hs::Index;
using hs::detail::Buffer;

namespace {

struct Sizes {
  Index tokens = 16384, width = 768;
  Index short_text = 128, long_text = 512;
  Index weight_side = 8192;
  int repeats = 10, iterations = 3;
};

constexpr Sizes tiny{
    .tokens = 64, .width = 128, .short_text = 16, .long_text = 64, .weight_side = 64, .repeats = 1, .iterations = 1};

template <class T>
class Bench {
 public:
  Bench(benchmark::State& state, const Sizes& chosen) : sizes(chosen), state_(state) {}

  const Sizes sizes;
  hs::Context<hs::Cuda> context;
  hs::detail::Runtime& runtime = hs::detail::runtime_of(context);
  const kernel::DropoutMask mask{{1}, 0, 0.1};

  /// Random values, since a GPU multiplies zeros faster.
  template <class Element = T>
  Element* array(Index size) {
    std::vector<Element> piece(hs::detail::least(size, 65521));
    for (Index i = 0; i < std::ssize(piece); ++i)
      piece[i] = hs::detail::convert<Element>(hs::detail::RandomKey{held_.size()}.uniform(i) - 0.5);
    const Buffer<Element> buffer(runtime, size);
    for (Index at = 0; at < size; at += std::ssize(piece))
      buffer.write(at, std::span(piece).first(hs::detail::least(size - at, std::ssize(piece))));
    held_.push_back(buffer.allocation());
    return buffer.data();
  }

  void time(const char* unit, Index amount, const std::function<void()>& work) {
    using hs::detail::cuda::check;
    cudaStream_t stream = static_cast<hs::detail::cuda::Backend&>(runtime).stream();
    cudaEvent_t start = nullptr, end = nullptr;
    check(cudaEventCreate(&start), "create an event"), check(cudaEventCreate(&end), "create an event");
    for ([[maybe_unused]] const auto iteration : state_) {
      work();
      check(cudaEventRecord(start, stream), "record an event");
      for (int i = 0; i < sizes.repeats; ++i) work();
      check(cudaEventRecord(end, stream), "record an event");
      context.synchronize();
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, start, end), "read the time");
      state_.SetIterationTime(milliseconds / 1000 / static_cast<float>(sizes.repeats));
    }
    cudaEventDestroy(start), cudaEventDestroy(end);
    state_.counters[unit] = {static_cast<double>(amount), benchmark::Counter::kIsIterationInvariantRate};
  }

  template <class Kernel>
  void time_kernel(const char* unit, Index amount, const Kernel& launched) {
    time(unit, amount, [&] { hs::detail::launch<hs::Cuda>(runtime, launched); });
  }

 private:
  benchmark::State& state_;
  std::vector<std::shared_ptr<hs::detail::Allocation>> held_;
};

template <class T>
void attention(Bench<T>& b, Index length, Index size, bool backward) {
  const Index tokens = b.sizes.tokens, width = b.sizes.width;
  const hs::detail::SequenceLayout layout(b.runtime, std::vector(tokens / length, static_cast<std::int32_t>(length)));
  const auto matrix = [&] { return b.array(tokens * width); };
  kernel::Attention<T> forward{
      layout.count(), width / size, size,     layout.ragged(), layout.ragged(),
      matrix(),       matrix(),     matrix(), matrix(),        b.template array<float>(tokens * width / size),
      0.125F,         b.mask};
  const Buffer<std::uint32_t> kept(b.runtime, forward.kept_words());
  forward.kept = kept.data();
  const Index product = 2 * tokens * length * width;
  if (!backward) return b.time_kernel("FLOP", 2 * product, forward);
  hs::detail::launch<hs::Cuda>(b.runtime, forward);
  b.time_kernel("FLOP", 5 * product, kernel::AttentionBackward<T>{forward, matrix(), matrix(), matrix(), matrix()});
}

template <class P>
void adamw(Bench<typename P::compute>& b) {
  const Index size = b.sizes.weight_side;
  hs::Linear<P, hs::Cuda> layer(size, size, {.bias = false, .initializer = hs::init::constant(0.01)});
  b.context.initialize(layer);
  hs::AdamW optimizer(layer, {.clip_norm = 1});
  hs::NoScaler scaler;
  layer.weight.assign_gradient(std::vector<float>(size * size, 1));
  b.time("byte", 34 * size * size, [&] {
    hs::detail::Access::state(layer.weight)->gradient.present = true;
    scaler.step(optimizer);
  });
}

template <class P>
void add_cases(const Sizes& sizes, bool& failed) {
  using T = typename P::compute;
  using B = Bench<T>;
  const auto add = [&](const std::string& name, const std::function<void(B&)>& run) {
    const auto guarded = [run, sizes, &failed](benchmark::State& state) {
      try {
        B bench(state, sizes);
        run(bench);
      } catch (const hs::Error& error) {
        failed = true;
        state.SkipWithError(error.what());
      }
    };
    benchmark::RegisterBenchmark((hs::precision_name<P>() + "/" + name).c_str(), guarded)
        ->UseManualTime()
        ->Iterations(sizes.iterations)
        ->Unit(benchmark::kMicrosecond);
  };
  const Index tokens = sizes.tokens, width = sizes.width;
  const Index narrow = tokens * width, wide = 4 * narrow, bytes = sizeof(T), flops = 2 * wide * width;
  add("copy", [=](B& b) {
    T *from = b.array(wide), *to = b.array(wide);
    b.time("byte", 2 * wide * bytes, [&] { b.runtime.copy(to, from, wide * bytes); });
  });
  add("product", [=](B& b) {
    b.time_kernel("FLOP", flops,
                  kernel::Gemm<T, T>{
                      tokens, 4 * width, width, {b.array(narrow)}, {b.array(4 * width * width), true}, b.array(wide)});
  });
  add("product for a weight", [=](B& b) {
    b.time_kernel("FLOP", flops,
                  kernel::Gemm<T, float>{4 * width,
                                         width,
                                         tokens,
                                         {b.array(wide), true},
                                         {b.array(narrow)},
                                         b.template array<float>(4 * width * width)});
  });
  for (const auto& [length, size] : {std::pair<Index, Index>{sizes.short_text, 64},
                                     {sizes.long_text, 32},
                                     {sizes.long_text, 64},
                                     {sizes.long_text, 128}}) {
    for (const bool backward : {false, true}) {
      add(hs::detail::message("attention", backward ? " backward" : "", ", ", length, " tokens, heads of ", size),
          [shape = std::pair(length, size), backward](B& b) { attention(b, shape.first, shape.second, backward); });
    }
  }
  add("dropout, residual and LayerNorm", [=](B& b) {
    b.time_kernel("byte", 4 * narrow * bytes,
                  kernel::LayerNorm<T>{{tokens, width},
                                       b.array(narrow),
                                       b.array(narrow),
                                       b.array(width),
                                       b.array(width),
                                       b.array(narrow),
                                       b.array(narrow),
                                       b.template array<float>(tokens),
                                       1e-5F,
                                       b.mask,
                                       {}});
  });
  add("their backward, with three sums", [=](B& b) {
    kernel::LayerNormBackwardWithSums<T> k{{{tokens, width},
                                            b.array(narrow),
                                            b.array(narrow),
                                            b.template array<float>(tokens),
                                            b.array(width),
                                            b.array(narrow),
                                            b.array(narrow),
                                            b.mask,
                                            {}}};
    k.partial = b.template array<float>(3 * k.parts() * width);
    b.time_kernel("byte", 4 * narrow * bytes, k);
  });
  add("GELU", [=](B& b) {
    b.time_kernel("byte", 2 * wide * bytes,
                  kernel::Unary<T>{{wide}, kernel::Function::gelu, b.array(wide), nullptr, b.array(wide)});
  });
  add("its backward, with the bias's sum", [=](B& b) {
    kernel::ColumnSums<T> k{{tokens, 4 * width}, b.array(wide), b.array(wide), b.array(wide)};
    k.partial = b.template array<float>(k.parts() * k.width);
    b.time_kernel("byte", 3 * wide * bytes, k);
  });
  add("clipping and AdamW", adamw<P>);
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const bool rehearses = argc == 2 && std::string_view(argv[1]) == "--tiny";
  if (!rehearses && benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  bool failed = false;
  add_cases<hs::Precision<hs::bfloat16>>(rehearses ? tiny : Sizes{}, failed);
  add_cases<hs::Precision<hs::half>>(rehearses ? tiny : Sizes{}, failed);
  if (benchmark::RunSpecifiedBenchmarks() == 0) return 2;
  return failed ? 1 : 0;
}
