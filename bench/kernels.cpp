// Each CPU kernel by itself, in every precision: arithmetic against the peak FLOP/s, the rest against bandwidth.
#include <halfstep/cpu/gemm_plan.hpp>
#include <halfstep/halfstep.hpp>

#include <numeric>

#include "measure.hpp"

namespace hs = halfstep;
namespace kernel = hs::detail::kernel;
using hs::Index;
using hs::detail::Buffer;

namespace {

constexpr Index streamed = Index{65536} * 768;  // Elements: too many for any cache.

/// A context, and the tensors that a kernel points to.
class Bench {
 public:
  /// Values in [-1, 1).
  template <class T>
  T* tensor(Index size) {
    const Buffer<T> buffer(runtime(), size);
    for (Index i = 0; i < size; ++i) buffer.data()[i] = hs::detail::convert<T>(static_cast<float>(i % 251) / 128 - 1);
    kept_.push_back(buffer.allocation());
    return buffer.data();
  }

  hs::detail::Runtime& runtime() const { return hs::detail::runtime_of(context); }

  template <class T, hs::Products Kind = hs::Products::native, class Kernel>
  void arithmetic(benchmark::State& state, Index flops, const Kernel& work) const {
    time(state, "FLOP", {bench::of_peak_flops<T, Kind>()}, flops,
         [&] { hs::detail::launch<hs::Cpu>(runtime(), work); });
  }

  /// `streams` are in bytes an element. `work` is a kernel or a function.
  template <class Work>
  void streaming(benchmark::State& state, bench::Streams streams, const Work& work) const {
    const int unit = std::gcd(streams.read, std::gcd(streams.written, streams.updated));
    const auto same_traffic = [=] {
      return bench::bandwidth({streams.read / unit, streams.written / unit, streams.updated / unit});
    };
    time(state, "bytes", {{"of_peak", bench::peak_bandwidth}, {"of_bare_loop", same_traffic}},
         streamed * streams.crossings(), [&] {
           if constexpr (std::is_invocable_v<Work>) {
             work();
           } else {
             hs::detail::launch<hs::Cpu>(runtime(), work);
           }
         });
  }

  const hs::Context<hs::Cpu> context;

 private:
  template <class F>
  void time(benchmark::State& state, const char* unit, const std::vector<bench::Yardstick>& yardsticks, Index amount,
            const F& work) const {
    work();
    bench::measure(state, unit, yardsticks, [&] { return work(), static_cast<double>(amount); });
    state.SetLabel(context.description());
  }

  std::vector<std::shared_ptr<hs::detail::Allocation>> kept_;
};

const kernel::DropoutMask dropout({1}, 0, 0.1);

template <class T, class Out, hs::Products Kind>
void add_product(const std::string& name, Index m, Index n, Index k, bool turn_a, bool turn_b) {
  bench::add(name, [=](benchmark::State& state) {
    Bench b;
    const kernel::Gemm<T, Out> gemm{
        m, n, k, {b.tensor<T>(m * k), turn_a}, {b.tensor<T>(k * n), turn_b}, b.tensor<Out>(m * n)};
    if constexpr (hs::detail::are_integers(Kind)) {
      b.arithmetic<T, Kind>(state, 2 * m * n * k, kernel::IntegerGemm<Kind, Out>{gemm});
    } else {
      b.arithmetic<T>(state, 2 * m * n * k, gemm);
      state.counters["tasks_for_64"] =
          static_cast<double>(hs::detail::cpu::ProductPlan<hs::detail::cpu::CellOf<T>>(m, n, k, turn_a, 64).tasks);
    }
  })->Iterations(std::max<Index>(7, 30'000'000'000 / (m * n * k)));
}

/// A linear layer's three products, at the tokens of a batch of BERT-base, DistilBERT and MiniLM.
template <class P>
void add_products() {
  using T = typename P::compute;
  const std::string precision = hs::precision_name<P>();
  for (const auto& [tokens, width] :
       {std::pair<Index, Index>{2048, 768}, {800, 768}, {2048, 384}, {500, 384}, {256, 384}}) {
    for (const auto& [in, out] : {std::pair{width, width}, {width, 4 * width}, {4 * width, width}}) {
      const std::string shape = hs::detail::message("/", tokens, "x", in, "x", out, "/", precision);
      add_product<T, T, bench::forward_products<P>>("gemm/forward" + shape, tokens, out, in, false, true);
      add_product<T, T, P::products>("gemm/input_gradient" + shape, tokens, in, out, false, false);
      add_product<T, float, P::products>("gemm/weight_gradient" + shape, out, in, tokens, true, false);
    }
  }
}

template <class T>
void attention(benchmark::State& state, Index length, Index head_size, bool backward) {
  constexpr Index heads = 12, tokens = 2048;
  Bench b;
  const hs::detail::SequenceLayout layout(b.runtime(), std::vector(tokens / length, static_cast<std::int32_t>(length)));
  const auto rows = [&] { return b.tensor<T>(tokens * heads * head_size); };
  const kernel::Attention<T> forward{
      layout.count(), heads,  head_size, layout.ragged(), layout.ragged(),
      rows(),         rows(), rows(),    rows(),          b.tensor<float>(tokens * heads),
      0.125F,         dropout};
  const Index product = 2 * tokens * length * heads * head_size;
  if (!backward) return b.arithmetic<float>(state, 2 * product, forward);
  hs::detail::launch<hs::Cpu>(b.runtime(), forward);
  b.arithmetic<float>(state, 5 * product, kernel::AttentionBackward<T>{forward, rows(), rows(), rows(), rows()});
}

constexpr Index size = streamed, width = 768, rows = size / width;

/// A whole step of the scaler and the optimizer, or without `update`, the scaler's pass that stores true gradients.
template <class P, class Optimizer>
void step(benchmark::State& state, bench::Streams streams, bool update, const auto& options) {
  const Bench b;
  hs::Parameter<P> weight({rows, width}, hs::init::constant(1));
  b.context.initialize(weight);
  Optimizer optimizer(weight, options);
  hs::LossScaler<P> scaler;
  weight.assign_gradient(std::vector<float>(size, 1e-3F));
  b.streaming(state, streams, [&] {
    hs::detail::Access::state(weight)->gradient.present =
        true;  // The same values again, without the time to write them.
    if (update) {
      scaler.step(optimizer);
    } else {
      scaler.unscale(optimizer);
    }
  });
}

template <class P>
void add_streaming() {
  using T = typename P::compute;
  using State = benchmark::State;
  static constexpr int t = sizeof(T), copy = std::is_same_v<T, float> ? 0 : t;
  const auto add = [](const std::string& name, void (*body)(State&, Bench&)) {
    bench::add(name + "/" + hs::precision_name<P>(), [body](State& state) {
      Bench b;
      body(state, b);
    })->Iterations(10);
  };
  add("narrow", [](State& s, Bench& b) {
    b.streaming(s, {4, t, 0}, kernel::Convert<float, T>{{size}, b.tensor<float>(size), b.tensor<T>(size)});
  });
  add("widen", [](State& s, Bench& b) {
    b.streaming(s, {t, 4, 0}, kernel::Convert<T, float>{{size}, b.tensor<T>(size), b.tensor<float>(size)});
  });
  add("add", [](State& s, Bench& b) {
    T* sum = b.tensor<T>(size);
    b.streaming(s, {t, 0, t}, kernel::Convert<T, T>{{size}, b.tensor<T>(size), sum, sum});
  });
  add("gelu/forward", [](State& s, Bench& b) {
    b.streaming(s, {t, t, 0},
                kernel::Unary<T>{{size}, kernel::Function::gelu, b.tensor<T>(size), nullptr, b.tensor<T>(size)});
  });
  add("gelu/backward", [](State& s, Bench& b) {
    b.streaming(
        s, {2 * t, t, 0},
        kernel::Unary<T>{{size}, kernel::Function::gelu, b.tensor<T>(size), b.tensor<T>(size), b.tensor<T>(size)});
  });
  add("dropout", [](State& s, Bench& b) {
    b.streaming(s, {t, t, 0}, kernel::Dropout<T>{{rows, width}, b.tensor<T>(size), b.tensor<T>(size), dropout, {}});
  });
  add("softmax", [](State& s, Bench& b) {
    b.streaming(s, {t, t, 0},
                kernel::Softmax<T>{{rows, width}, false, b.tensor<T>(size), nullptr, nullptr, b.tensor<T>(size)});
  });
  add("layer_norm/forward", [](State& s, Bench& b) {
    b.streaming(s, {2 * t, 2 * t, 0},
                kernel::LayerNorm<T>{{rows, width},
                                     b.tensor<T>(size),
                                     b.tensor<T>(size),
                                     b.tensor<T>(width),
                                     b.tensor<T>(width),
                                     b.tensor<T>(size),
                                     b.tensor<T>(size),
                                     b.tensor<float>(rows),
                                     1e-12F,
                                     dropout,
                                     {}});
  });
  add("layer_norm/backward", [](State& s, Bench& b) {
    b.streaming(s, {2 * t, 2 * t, 0},
                kernel::LayerNormBackward<T>{{rows, width},
                                             b.tensor<T>(size),
                                             b.tensor<T>(size),
                                             b.tensor<float>(rows),
                                             b.tensor<T>(width),
                                             b.tensor<T>(size),
                                             b.tensor<T>(size),
                                             dropout,
                                             {}});
  });
  add("bias_gradient", [](State& s, Bench& b) {
    b.streaming(s, {t, 0, 0}, [&, x = b.tensor<T>(size), sums = b.tensor<float>(width)] {
      hs::detail::sum_along<hs::Cpu>(b.runtime(), {1, rows, width}, x, nullptr, sums);
    });
  });
  // A step reads the gradient twice, and reads and writes the weight and each moment.
  add("unscale", [](State& s, Bench&) { step<P, hs::Sgd>(s, {0, 0, 4}, false, hs::SgdOptions{}); });
  add("sgd", [](State& s, Bench&) { step<P, hs::Sgd>(s, {8, copy, 8}, true, hs::SgdOptions{.momentum = 0.9}); });
  add("adamw", [](State& s, Bench&) { step<P, hs::AdamW>(s, {8, copy, 12}, true, hs::AdamWOptions{}); });
}

template <class P>
void add_attention() {
  using T = typename P::compute;
  for (const auto& shape : {std::pair<Index, Index>{128, 64}, {64, 32}, {16, 32}}) {
    for (const bool backward : {false, true}) {
      bench::add(hs::detail::message("attention/", backward ? "backward/" : "forward/", shape.first, "x", shape.second,
                                     "/", hs::precision_name<P>()),
                 [=](benchmark::State& state) { attention<T>(state, shape.first, shape.second, backward); })
          ->Iterations(100);
    }
  }
}

template <class P>
void add_cases() {
  add_products<P>();
  // The integer policies' other kernels are bf16's.
  if constexpr (!hs::detail::are_integers(P::products)) {
    add_attention<P>();
    add_streaming<P>();
  }
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run(argc, argv, []<class P>(P /*policy*/) { add_cases<P>(); });
}
