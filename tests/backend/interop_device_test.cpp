#include <support/user_array.hpp>

namespace halfstep::test::interop_cases {
namespace {

/// One tensor of someone's own training code. Its arrays are aligned only to their elements.
template <class P>
struct Theirs {
  using T = typename P::compute;
  using M = typename P::master;
  using A = typename P::accumulator;
  UserArray<M> weights;
  UserArray<T> copy, narrow_gradient;
  UserArray<A> gradient;
  ParameterView<P, D> view;

  Theirs(const Context<D>& context, const Values& start, bool narrow = false)
      : weights(start, sizeof(M)),
        copy(Values(start.size()), sizeof(T)),
        narrow_gradient(Values(start.size()), sizeof(T)),
        gradient(Values(start.size()), sizeof(A)),
        view(context, {std::ssize(start)},
             {weights.data(), narrow ? nullptr : gradient.data(), std::is_same_v<T, M> ? nullptr : copy.data(),
              narrow ? narrow_gradient.data() : nullptr}) {}

  void backward(const Context<D>& context, Scaler& scaler, Values values) {
    scaler.backward(context, view, [&](const double* on_device) {
      double scale = 0;
      UserArray<double>::copy(&scale, on_device, 1);
      for (double& value : values) value *= scale;
      gradient.write(values), narrow_gradient.write(values);
    });
  }
  void visit(auto&& f) { f("", view); }
};

template <class P>
struct Two {
  Theirs<P> a, b;
  void visit(auto&& f) { f("x.0", a), f("x.1", b); }
};

template <class T>
Values rounded(const Values& values) {
  return detail::convert_all<double>(detail::convert_all<T>(values));
}

/// Each kind of kernel that can be the first to read an input.
template <class P>
struct Readers {
  Linear<P, D> linear;
  LayerNorm<P, D> norm;
  BatchNorm<P, D> batch_norm;
  Conv2d<P, D> convolution;
  DepthwiseConv2d<P, D> depthwise;

  explicit Readers(Index width)
      : linear(width, 5),
        norm(width),
        batch_norm(width),
        convolution(width, 3, 3, {.padding = Padding::all(1)}),
        depthwise(width, 3, {.padding = Padding::all(1)}) {}

  std::vector<Activation<P, D>> operator()(const Activation<P, D>& x) const {
    const auto rows = reshape(x, {-1, x.shape()[-1]});
    const auto tokens = as_sequences(rows, {6, 9});
    return {linear(x),
            norm(x),
            batch_norm(x),
            convolution(x),
            depthwise(x),
            max_pool(x, 2),
            gelu(x),
            x * x,
            softmax(x),
            matmul(rows, transpose(rows)),
            sum(x, 1),
            sum(x),
            attention(tokens, tokens, tokens, {.heads = 1})};
  }
  void visit(auto&& f) { f("a", linear), f("b", norm), f("c", batch_norm), f("d", convolution), f("e", depthwise); }
};

}  // namespace

TEST_CASE_TEMPLATE("ops read a view within its bounds, and give the bits that they give for a copy", P, Fp32, Fp16) {
  for (const Index width : {7, 32}) {
    const Context<D> context = guest_context();
    const Shape shape{1, 3, 5, width};
    const Values values = random_values(shape.elements(), 1);
    const UserArray<typename P::compute> array(values);
    Readers<P> model(width);
    context.initialize(model);
    const auto outcome = [&](const Activation<P, D>& x) {
      std::vector<Values> all;
      NoScaler scaler;
      for (const auto& y : model(x)) {
        all.push_back(y.template to_vector<double>());
        if (y.requires_grad()) scaler.backward(mean_loss(y * y));
      }
      all.push_back(gradients_of(model));
      scaler.discard();
      return all;
    };
    const Index before = context.memory().bytes;
    const auto view = context.input<P>(context.view(array.data(), shape));
    CHECK(view.tensor().data() == array.data());
    CHECK(context.memory().bytes == before);
    CHECK(outcome(view) == outcome(context.input<P>(values, shape)));
    CHECK(array.read() == values);
  }
}

TEST_CASE("a view refuses memory that its device cannot use") {
  const Context<D> context = guest_context();
  const UserArray<float> array(Values(8));
  const auto* odd = reinterpret_cast<const float*>(reinterpret_cast<const char*>(array.data()) + 2);
  CHECK_ERROR(context.view<float>(nullptr, {2, 3}), "view:", "6 values", "null");
  CHECK_ERROR(context.view(odd, {2}), "view:", detail::is_gpu<D> ? "multiple of 16" : "multiple of 4");
  CHECK(context.view<float>(nullptr, {0, 3}).to_vector().empty());
  CHECK_ERROR(context.input<Fp32>(guest_context().view(array.data(), {8})), "another context");
  if constexpr (detail::is_gpu<D>) {
    alignas(16) const float on_host[4] = {};
    CHECK_ERROR(context.view(on_host, {4}), "view:", "needs memory of GPU 0", "host memory");
    CHECK_ERROR(context.view(array.data() + 1, {4}), "multiple of 16");
    CHECK_ERROR(Context<Cpu>().view(array.data(), {8}), "view:", "needs host memory");
  } else {
    CHECK_ERROR(context.view(array.data(), {9}), "view:", "needs host memory", "9 values");
  }
}

TEST_CASE("a view holds its owner for the backward pass and for queued kernels") {
  const Context<D> context = guest_context();
  Linear<Fp32, D> layer(2, 1, {.bias = false});
  context.initialize(layer);
  std::weak_ptr<void> memory;
  const Loss<D> loss = [&] {
    const UserArray<float> array({3, 4});
    memory = array.owner();
    return mean_loss(layer(context.input<Fp32>(context.view(array.data(), {1, 2}, array.owner()))));
  }();
  CHECK_FALSE(memory.expired());
  NoScaler scaler;
  scaler.backward(loss);
  CHECK(memory.expired());
  CHECK(gradients_of(layer) == Values{3, 4});
}

TEST_CASE("the backward pass does not write to a view that an op gives as a gradient") {
  Leaves<Fp32> x(Values{1, 2});
  const UserArray<float> array({5, 7});
  const auto same = [](const auto& input) { return input; };
  const auto theirs = [&](const auto&...) { return x.context.input<Fp32>(x.context.view(array.data(), {2})); };
  const auto y = x[0];
  const auto first = y * 2;
  NoScaler scaler;
  scaler.backward(mean_loss(first + custom_op("theirs", same, theirs, y)));
  CHECK(gradients_of(x) == Values{6, 8});
  CHECK(array.read() == Values{5, 7});
}

TEST_CASE("produce calls a kernel of the user's only for a tensor that has values") {
  int calls = 0;
  const auto write = [&](float* out) {
    const float values[] = {1, 2};
    UserArray<float>::copy(out, values, 2), ++calls;
  };
  CHECK(guest_context().produce<float>({2}, write).to_vector() == std::vector<float>{1, 2});
  CHECK(guest_context().produce<float>({0}, write).size() == 0);
  CHECK(Context<D>({.dry_run = true}).produce<float>({2}, write).shape() == Shape{2});
  if constexpr (detail::is_gpu<D>)
    CHECK_ERROR(make_context().produce<float>({2}, write), "produce", "cudaStreamLegacy");
  CHECK(calls == 1);
}

TEST_CASE_TEMPLATE("convert rounds the user's arrays as the number types do", T, half, bfloat16) {
  Values values = sequence(601, 1);
  for (double& value : values) value = static_cast<float>(value / 3);
  values.back() = 1e5;
  const Context<D> context = guest_context();
  const UserArray<float> wide(values, sizeof(float));
  const UserArray<T> narrow(Values(601), sizeof(T));
  context.convert(wide.data(), narrow.data(), 601);
  context.convert(narrow.data(), wide.data(), 601);
  CHECK(wide.read() == rounded<T>(values));
  CHECK_ERROR(context.convert(wide.data(), static_cast<T*>(nullptr), 601), "convert: the target", "null");
}

TEST_CASE("AdamW on the user's arrays agrees with PyTorch") {
  const auto row = [](const Values& all, Index i) { return Values(all.begin() + 19 * i, all.begin() + 19 * (i + 1)); };
  const Values start = reference("ops", "optimizer.start").values,
               gradients = reference("ops", "optimizer.gradients").values;
  const Context<D> context = guest_context();
  Two<Fp16> x{{context, row(start, 0)}, {context, row(start, 1)}};
  CHECK(x.a.copy.read() == rounded<half>(row(start, 0)));
  AdamW optimizer(x, {0.01, 0.8, 0.99, 1e-6, 0.1, true, 8, {0, 10, Decay::cosine}, {{{"x.1"}, 0.03, 0.0}}});
  DynamicScaler scaler({.growth_interval = 3});
  for (Index step = 0; step < 10; ++step) {
    x.a.backward(context, scaler, row(gradients, 2 * step));
    if (step >= 3) x.b.backward(context, scaler, row(gradients, 2 * step + 1));
    scaler.step(optimizer);
  }
  Values end = x.a.weights.read();
  for (const double weight : x.b.weights.read()) end.push_back(weight);
  CHECK(relative_error(end, reference("ops", "adamw.end").values) <= 10 * roundoff<float>);
  CHECK(x.b.copy.read() == rounded<half>(x.b.weights.read()));
}

TEST_CASE_TEMPLATE("steps on the user's arrays have the bits of a Parameter's, skips included", P, Fp16, PureBf16) {
  const Index size = 4099;  // More than one task.
  for (const bool narrow : {false, true}) {
    const Context<D> context = guest_context();
    Theirs<P> theirs(context, sequence(size, 1), narrow);
    Parameter<P, D> ours({size});
    context.initialize(ours);
    ours.assign(sequence(size, 1));
    AdamW their_optimizer(theirs, {.lr = 0.1, .clip_norm = 1}), our_optimizer(ours, {.lr = 0.1, .clip_norm = 1});
    DynamicScaler their_scaler({.scale = 256}), our_scaler({.scale = 256});
    for (int step = 0; step < 3; ++step) {
      Values gradient = sequence(size, 2 + step);
      if (step == 1) gradient.back() = inf;
      theirs.backward(context, their_scaler, gradient), ours.assign_gradient(gradient);
      const StepResult result = their_scaler.step(their_optimizer);
      CHECK(result.norm() == our_scaler.step(our_optimizer).norm());
      CHECK(result.skipped() == (step == 1));
      CHECK(theirs.weights.read() == weights_of(ours));
    }
    CHECK(their_scaler.scale() == 128);
  }
}

TEST_CASE("a scaler serves an update of the user's own, and keeps its scale at one address") {
  const Context<D> context = guest_context();
  Two<Fp16> x{{context, {1, 2}}, {context, {3}}};
  NoOptimizer none(x);
  DynamicScaler scaler({.scale = 8});
  std::set<const double*> addresses;
  for (const double last : {inf, 4.0, 4.0}) {
    scaler.backward(context, x.a, [&](const double* scale) { addresses.insert(scale); });
    x.a.backward(context, scaler, {3, last});
    CHECK(gradients_of(x) == Values{3, last, 0});
    scaler.unscale(none);
    CHECK(x.a.gradient.read() == Values{3, last});
    CHECK_ERROR(x.a.backward(context, scaler, {0, 0}), "has been unscaled");
    const StepResult result = scaler.step(none);
    CHECK(result.skipped() == (last == inf));
    CHECK(result.norm() == std::hypot(3, last));
  }
  CHECK(addresses.size() == 1);
  CHECK(scaler.scale() == 4);
  CHECK(weights_of(x) == Values{1, 2, 3});
}

TEST_CASE("views share a step with a model of ours, and can be frozen") {
  Leaves<Fp16> ours(Values{1, 1, 1});
  Two<Fp16> theirs{{ours.context, {1}}, {ours.context, {1}}};
  Sgd our_optimizer(ours, {.lr = 1}), their_optimizer(theirs, {.lr = 1});
  DynamicScaler scaler({.scale = 4});
  freeze(theirs, {"x.1"});
  scaler.backward(mean_loss(ours[0] * 3));
  scaler.backward(ours.context, theirs, [&](const double* /*scale*/, auto... /*stream*/) {
    theirs.a.gradient.write({2}), theirs.b.gradient.write({2});
  });
  scaler.step(our_optimizer, their_optimizer);
  for (const double weight : weights_of(ours)) CHECK(std::abs(weight) <= bound<Fp16>(0));
  CHECK(weights_of(theirs) == Values{0.5, 1});
}

TEST_CASE("mistakes with the user's arrays are named") {
  using View = ParameterView<Fp16, D>;
  const Context<D> context = guest_context();
  Two<Fp16> x{{context, {1}}, {context, {1}}};
  float *const weights = x.a.weights.data(), *const gradient = x.a.gradient.data();
  half* const copy = x.a.copy.data();
  CHECK_ERROR(View(context, {1}, {nullptr, gradient, copy}), "ParameterView: weights", "null");
  CHECK_ERROR(View(context, {1}, {weights, nullptr, copy}), "ParameterView: gradient", "null");
  CHECK_ERROR(View(context, {1}, {weights, gradient}), "ParameterView: compute_weights", "null");
  CHECK_ERROR(View(context, {1}, {weights, gradient, copy, copy}), "got both");
  CHECK_ERROR(View(Context<D>({.inference = true}), {1}, {weights, gradient, copy}), "inference");
  for_each_parameter(x, [&](const std::string&, auto& inner) { CHECK_ERROR(inner.use(context), "ParameterView"); });

  AdamW optimizer(x, {});
  NoScaler scaler, other;
  Leaves<Fp16> ours(Values{1});
  const auto nothing = [](const double* /*scale*/) {};
  CHECK_ERROR(scaler.step(optimizer), "call backward");
  CHECK_ERROR(NoScaler().backward(ours.context, ours, nothing), "'x.0' is a Parameter");
  CHECK_ERROR(NoScaler().backward(ours.context, x, nothing), "'x.0' belongs to another context");
  x.b.backward(context, scaler, {inf});
  CHECK_ERROR(other.backward(context, x, nothing), "'x.1'", "another loss scaler");
  for (int step = 0; step < 7; ++step) scaler.step(optimizer), x.b.backward(context, scaler, {inf});
  CHECK_ERROR(scaler.step(optimizer).skipped(), "8 steps in a row", "'x.1'");
}

}  // namespace halfstep::test::interop_cases
