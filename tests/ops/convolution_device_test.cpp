#include <support/device.hpp>

namespace halfstep::test::convolution_cases {
namespace {

HostTensor<double> pattern(const Shape& shape, Index seed) { return {shape, sequence(shape.elements(), seed)}; }

/// Compares the output, and the gradient of each parameter, with those in tests/reference/make_images.py.
template <class P>
void compare(const std::string& name, const Activation<P, D>& y, const std::vector<const Parameter<P, D>*>& inputs,
             double roundings, double terms) {
  const auto check = [&](const auto& all, std::size_t part, double factor) {
    INFO(name, ".", part);
    Values sample = every(1 + all.size() / 100, all);
    for (double& value : sample) value *= factor;
    CHECK(relative_error(sample, reference("images", name + "." + std::to_string(part)).values) <=
          bound<P>(roundings, 16 + terms));
  };
  check(y.to_vector(), 0, 1);
  StaticScaler scaler(1024);
  scaler.backward(mean_loss(y * y.context().template input<P>(pattern(y.shape(), 5))));
  for (std::size_t i = 0; i < inputs.size(); ++i)
    check(inputs[i]->gradient(), i + 1, static_cast<double>(y.shape().elements()));
}

struct Block : Leaves<Fp64> {
  BatchNorm<Fp64, D> norm{11, {.activation = Nonlinearity::silu}};
  SqueezeExcite<Fp64, D> excite{11, 3};
  void visit(auto&& f) { f("x", x), f("norm", norm), f("excite", excite); }
};

struct Window {
  Index size, stride;
  Padding padding;
};

template <class P, class Layer>
void compare_convolution(const std::string& name, Index channels, Layer layer) {
  const Leaves<P> in({pattern({2, 6, 19, channels}, 1)});
  in.context.initialize(layer);
  layer.weight.assign(sequence(layer.weight.shape().elements(), 2));
  layer.bias->assign(sequence(layer.bias->shape().elements(), 3));
  // Rounded are the loss's gradient, the patches' gradients or the sum ahead of the bias, and the result.
  compare<P>(name, layer(in[0]), {&in.x[0], &layer.weight, &*layer.bias}, 3, std::sqrt(2 * 6 * 19));
}

}  // namespace

TEST_CASE_TEMPLATE("convolutions agree with PyTorch at each size, stride and padding", P, Fp32, Fp16, Bf16, Fp64) {
  const Window windows[] = {{3, 1, Padding::all(1)},
                            {3, 2, Padding::same()},
                            {3, 2, Padding::all(1)},
                            {5, 1, Padding::same()},
                            {5, 2, {1, 2, 2, 1}},
                            {5, 2, Padding::same()},
                            {1, 1, {}},
                            {1, 2, {}},
                            {4, 3, {0, 3, 1, 2}}};
  for (const Window& w : windows) {
    const std::string number = std::to_string(&w - windows);
    compare_convolution<P>("general" + number, 5, Conv2d<P, D>(5, 19, w.size, {w.stride, w.padding}));
    compare_convolution<P>("depthwise" + number, 299, DepthwiseConv2d<P, D>(299, w.size, {w.stride, w.padding}));
  }
}

TEST_CASE_TEMPLATE("pooling agrees with PyTorch, ties included", P, Fp32, Fp16, Bf16, Fp64) {
  const auto check = [](const char* name, const std::function<Activation<P, D>(const Activation<P, D>&)>& pool) {
    const Leaves<P> in({pattern({2, 8, 11, 43}, 1)});
    compare<P>(name, pool(in[0]), {&in.x[0]}, 3, 0);
  };
  check("max", [](const auto& x) { return max_pool(x, 3, {2, Padding::all(1)}); });
  check("average", [](const auto& x) { return average_pool(x, 3, {2, Padding::all(1)}); });
  check("same_average", [](const auto& x) { return average_pool(x, 3, {2, Padding::same()}); });
  check("global_average", global_average_pool<P, D>);
  check("global_max", global_max_pool<P, D>);
  const Leaves<P> in(Values{-inf, -inf, -inf, -inf, 1, nan, 3, 2});
  const auto largest = max_pool(reshape(in[0], {2, 2, 2, 1}), 2).to_vector();
  CHECK((largest[0] == -inf && std::isnan(largest[1])));
}

TEST_CASE_TEMPLATE("BatchNorm with an activation and a shortcut agrees with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  using enum Nonlinearity;
  for (const auto& [name, activation] : {std::pair("none", none), {"relu", relu}, {"silu", silu}, {"gelu", gelu}}) {
    for (const bool adds : {false, true}) {
      const Leaves<P> in({pattern({3, 40, 37, 11}, 1), pattern({3, 40, 37, 11}, 4)});
      BatchNorm<P, D> norm(11, {.activation = activation});
      in.context.initialize(norm);
      norm.weight.assign(sequence(11, 2));
      norm.bias.assign(sequence(11, 3));
      compare<P>(std::string("norm_") + name + (adds ? "1" : "0"), adds ? norm(in[0], in[1]) : norm(in[0]),
                 {&in.x[0], &norm.weight, &norm.bias, &in.x[1]}, 4, std::sqrt(3 * 40 * 37));
    }
  }
}

TEST_CASE("squeeze-excitation gives the same with its BatchNorm fused, also when its gradient is shared") {
  const auto outcome = [](bool fused) {
    Block block{{{pattern({3, 9, 10, 11}, 1)}}};
    block.context.initialize(block);
    const auto beside = tanh(block[0]),
               y = beside + (fused ? block.excite(block[0], block.norm) : block.excite(block.norm(block[0])));
    NoScaler scaler;
    scaler.backward(mean_loss(y * y));
    return std::pair(y.to_vector(), gradients_of(block));
  };
  const auto fused = outcome(true), composed = outcome(false);
  CHECK(relative_error(fused.first, composed.first) <= bound<Fp64>(0));
  CHECK(relative_error(fused.second, composed.second) <= bound<Fp64>(0, 270));
}

#ifdef HALFSTEP_WITH_CUDA
namespace {

/// The output of a layer, and the gradients of its input and its parameters.
template <class P, class Device, class Layer, class Use>
std::array<Values, 3> outcome_of(Layer layer, const HostTensor<double>& images, const Use& use) {
  Leaves<P, Device> in({images});
  in.context.initialize(layer);
  for_each_parameter(layer, [](const std::string& path, auto& parameter) {
    if (path.find("running") == std::string::npos) parameter.assign(random_values(parameter.shape().elements(), 2));
  });
  const auto y = use(layer, in[0]);
  StaticScaler scaler(1024);
  scaler.backward(mean_loss(y * in.context.template input<P>(random_values(y.shape().elements(), 5), y.shape())));
  return {y.template to_vector<double>(), gradients_of(in), gradients_of(layer)};
}

void check_outcomes(const std::array<Values, 3>& ours, const std::array<Values, 3>& exact, double limit) {
  for (int part = 0; part < 3; ++part) CHECK_MESSAGE(relative_error(ours[part], exact[part]) <= limit, "part ", part);
}

}  // namespace

TEST_CASE_TEMPLATE("a GPU's convolutions at a stride of 1, from mirrored patches, agree with the CPU's", P, Fp32,
                   Fp16) {
  const auto apply = [](const auto& layer, const auto& x) { return layer(x); };
  for (const Window& w : {Window{3, 1, Padding::all(1)}, {3, 1, {}}, {4, 1, Padding::same()}, {2, 1, {0, 3, 2, 1}}}) {
    for (const Index inputs : {8, 19}) {
      INFO("size ", w.size, ", inputs ", inputs);
      const auto images = pattern({2, 5, 7, inputs}, 1);
      const ConvOptions options{.padding = w.padding};
      check_outcomes(outcome_of<P, D>(Conv2d<P, D>(inputs, 8, w.size, options), images, apply),
                     outcome_of<Fp64, Cpu>(Conv2d<Fp64>(inputs, 8, w.size, options), images, apply), bound<P>(2, 32));
    }
  }
}

TEST_CASE_TEMPLATE("a GPU's depthwise convolutions agree with the CPU's, however the threads share the images", P, Fp32,
                   Fp16) {
  const auto apply = [](const auto& layer, const auto& x) { return layer(x); };
  // The last padding leaves windows that see nothing of the image.
  const Padding paddings[] = {Padding::same(), Padding::all(1), Padding::all(2), {0, 1, 3, 0}, {6, 7, 5, 6}};
  for (const Index size : {3, 5}) {
    for (const Index stride : {1, 2}) {
      for (const Padding& padding : paddings) {
        // Several bands and tiles, whose last are short; and several blocks of channels in one short band.
        for (const Shape& shape : {Shape{2, 31, 17, 2}, {1, 5, 4, 38}}) {
          INFO("size ", size, ", stride ", stride, ", padding ", &padding - paddings, ", ", shape);
          const auto images = pattern(shape, 1);
          const ConvOptions options{.stride = stride, .padding = padding, .bias = false};
          check_outcomes(outcome_of<P, D>(DepthwiseConv2d<P, D>(shape[3], size, options), images, apply),
                         outcome_of<Fp64, Cpu>(DepthwiseConv2d<Fp64>(shape[3], size, options), images, apply),
                         bound<P>(2, 33));
        }
      }
    }
  }
}

TEST_CASE("a GPU's BatchNorm and means agree with the CPU's, however the blocks share the images") {
  // One block; many down the rows; several across, the last with fewer channels; and channels that go one by one.
  for (const Shape& shape : {Shape{2, 1, 3, 8}, {2, 41, 50, 12}, {3, 5, 5, 292}, {2, 24, 23, 68}, {2, 9, 9, 67}}) {
    CAPTURE(shape);
    // The first value, from which the distances are taken, is far from the others, and their mean far from 0.
    HostTensor<double> images = pattern(shape, 1);
    for (double& value : images.values) value += 16;
    images.values[0] = -64;
    const auto apply = [](const auto& norm, const auto& x) {
      const auto y = norm(x);
      return detail::scale_channels(y, global_average_pool(y * y));
    };
    const BatchNormOptions options{.activation = Nonlinearity::silu};
    check_outcomes(outcome_of<Fp32, D>(BatchNorm<Fp32, D>(shape[3], options), images, apply),
                   outcome_of<Fp64, Cpu>(BatchNorm<Fp64>(shape[3], options), images, apply), bound<Fp32>(0, 135));
  }
}

// programs/cuda_counters.sh reads how often patches are built, and whether the products are aligned.
TEST_CASE("stems of three channels, and a convolution after them, have the weights' gradients of a sum") {
  const auto context = make_context();
  const ConvOptions ones{.stride = 2, .bias = false, .initializer = init::constant(1)};
  Conv2d<Fp16, D> small(3, 8, 3, ones), large(3, 8, 7, ones),
      next(8, 8, 2, {.bias = false, .initializer = init::constant(1)});
  for (auto* layer : {&small, &large, &next}) context.initialize(*layer);
  const auto images = [&](Index side) { return context.input<Fp16>(Values(side * side * 3, 1), {1, side, side, 3}); };
  StaticScaler scaler(8);
  scaler.backward(mean_loss(next(small(images(5))) + large(images(7))));
  CHECK(gradients_of(small) == Values(8 * 27, 4));
  CHECK(gradients_of(large) == Values(8 * 147, 1.0 / 8));
  CHECK(gradients_of(next) == Values(8 * 32, 27.0 / 8));
}
#endif

TEST_CASE("a convolution of many images, which goes in parts, is that of each image") {
  if (!std::is_same_v<D, Cpu>) return;  // A GPU's parts are too large for a test.
  const Shape one{1, 40, 40, 80};
  const Values all = random_values(3 * one.elements(), 1);
  Conv2d<Fp64, D> conv(80, 3, 3, {.padding = Padding::same()});
  const Leaves<Fp64> in({{one.with(0, 3), all}});
  in.context.initialize(conv);
  const auto gradients = [&](Index step) {
    NoScaler scaler;
    for (Index first = 0; first < 3; first += step)
      scaler.backward(mean_loss(tanh(conv(slice(in[0], 0, first, first + step)))));
    std::pair result(gradients_of(conv), in.x[0].gradient());
    scaler.discard();
    return result;
  };
  const auto whole = gradients(3), singly = gradients(1);
  CHECK(relative_error(whole.first, singly.first) <= bound<Fp64>(0, 4800));
  CHECK(relative_error(whole.second, singly.second) <= bound<Fp64>(0));
}

TEST_EACH_PRECISION("\"same\" pads below and to the right, and BatchNorm keeps its own epsilon") {
  Values counting(16);
  std::iota(counting.begin(), counting.end(), 1);
  const Leaves<P> in({{{1, 4, 4, 1}, counting}});
  const auto sums = [&](auto layer) {
    in.context.initialize(layer);
    const auto values = layer(in[0]).to_vector();
    return Values(values.begin(), values.end());
  };
  for (const auto& [padding, expected] :
       {std::pair(Padding::same(), Values{54, 45, 72, 54}), {Padding::all(1), {14, 30, 57, 99}}}) {
    CHECK(sums(Conv2d<P, D>(1, 1, 3, {2, padding, false, init::constant(1)})) == expected);
    CHECK(sums(DepthwiseConv2d<P, D>(1, 3, {2, padding, false, init::constant(1)})) == expected);
  }
  const auto mode = in.context.evaluation();
  for (const auto& [epsilon, expected] : {std::pair(1e-3, 22.3607), {1e-5, 31.4658}}) {
    BatchNorm<P, D> norm(1, {.epsilon = epsilon});
    in.context.initialize(norm);
    norm.running_variance.assign({1e-3});
    CHECK(relative_error(norm(in.context.template input<P>({1}, {1, 1})).to_vector(), {expected}) <=
          bound<P>(1) + 5e-5 / expected);
  }
}

TEST_EACH_PRECISION("drop-connect drops whole examples, the same however a batch is cut, and not in evaluation") {
  constexpr Index examples = 400, size = 2 * 3 * 7;
  const Leaves<P> in({{{examples, 2, 3, 7}, Values(examples * size, 1)}});
  const auto y = drop_connect(in[0], 0.2);
  const auto values = y.to_vector();
  Index dropped = 0;
  for (auto example = values.begin(); example != values.end(); example += size) {
    dropped += *example == 0 ? 1 : 0;
    REQUIRE(std::count(example, example + size, *example == 0 ? 0 : 1.25F) == size);
  }
  CHECK(std::abs(dropped - 80) <= 4 * 8);  // Four deviations.
  StaticScaler scaler(1024);
  scaler.backward(mean_loss(y));
  auto gradient = in.x[0].gradient();
  for (auto& value : gradient) value *= examples * size;
  CHECK(relative_error(gradient, values) <= bound<P>(2));
  in.context.begin_micro_batch(150);
  CHECK(drop_connect(slice(in[0], 0, 150, examples), 0.2).to_vector() == slice(y, 0, 150, examples).to_vector());
  const auto mode = in.context.evaluation();
  CHECK(drop_connect(in[0], 0.2).to_vector() == in[0].to_vector());
}

TEST_CASE("images of the wrong shape are refused") {
  const Leaves<Fp32> in({pattern({1, 3, 4, 4}, 1)});
  Conv2d<Fp32, D> conv(3, 2, 5);
  in.context.initialize(conv);
  CHECK_ERROR(conv(in[0]), "'weight' needs [images, height, width, 3]", "[1, 3, 4, 4]");
  CHECK_ERROR(conv(transpose(in[0], 1, 3)), "a window of 5 does not fit images of 4 x 4");
  CHECK_ERROR(max_pool(in[0], 2, {.padding = Padding::all(2)}), "less than the size");
  CHECK_ERROR(global_average_pool(reshape(in[0], {3, 16})), "[3, 16]");
  CHECK_ERROR((DepthwiseConv2d<Fp32, D>(3, 3, {.stride = 0})), "must be positive");
  CHECK(conv(in.context.input<Fp32>(Values{}, {0, 5, 6, 3})).shape() == Shape{0, 1, 2, 2});
}

}  // namespace halfstep::test::convolution_cases
