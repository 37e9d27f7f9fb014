// A small convolutional network from scratch, written once and trained in fp32, fp16 and bf16.
// usage: fashion_mnist [FOLDER [STEPS]]    by default the files of Debian's dataset-fashion-mnist, for three epochs
#include <halfstep/halfstep.hpp>

#include <zlib.h>

#include <iostream>

namespace hs = halfstep;

template <class P>
struct Net {
  static hs::ConvOptions same(hs::Index stride = 1) {
    return {.stride = stride, .padding = hs::Padding::same(), .bias = false};
  }
  static constexpr hs::BatchNormOptions with_silu{.activation = hs::Nonlinearity::silu};

  hs::Conv2d<P> stem{1, 32, 3, same()}, widen{32, 64, 1, same()}, top{64, 64, 1, same()};
  hs::DepthwiseConv2d<P> first{32, 3, same()}, second{64, 5, same(2)};
  hs::BatchNorm<P> stem_norm{32, with_silu}, wide_norm{64, with_silu}, top_norm{64, with_silu};
  hs::SqueezeExcite<P> excite{64, 16};
  hs::Linear<P> output{7 * 7 * 64, 10};

  auto operator()(const hs::Activation<P>& images) const {
    auto x = hs::max_pool(stem_norm(stem(images)), 2);
    x = excite(wide_norm(widen(first(x))));
    x = top_norm(top(second(x)));
    return output(hs::dropout(hs::reshape(x, {x.shape()[0], -1}), 0.2));
  }

  void visit(auto&& f) {
    f("stem", stem), f("stem_norm", stem_norm), f("first", first), f("widen", widen), f("wide_norm", wide_norm);
    f("excite", excite), f("second", second), f("top", top), f("top_norm", top_norm), f("output", output);
  }
};

std::vector<std::uint8_t> read_idx(const std::string& path, int header, int size) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  std::vector<std::uint8_t> bytes(size);
  if (!file || gzseek(file.get(), header, SEEK_SET) < 0 || gzread(file.get(), bytes.data(), size) != size)
    throw hs::Error("cannot read " + std::to_string(size) + " bytes from " + path);
  return bytes;
}

struct Garments {
  static constexpr int side = 28, area = side * side;
  std::vector<std::uint8_t> pixels, labels;

  Garments(const std::string& prefix, int count)
      : pixels(read_idx(prefix + "-images-idx3-ubyte.gz", 16, count * area)),
        labels(read_idx(prefix + "-labels-idx1-ubyte.gz", 8, count)) {}

  hs::Index size() const { return std::ssize(labels); }

  auto batch(std::span<const hs::Index> rows) const {
    hs::HostTensor<float> images{{std::ssize(rows), side, side, 1}};
    std::vector<std::int32_t> classes;
    for (const hs::Index row : rows) {
      for (int i = 0; i < area; ++i) images.values.push_back(static_cast<float>(pixels[row * area + i]) / 255);
      classes.push_back(labels[row]);
    }
    return std::pair(images, classes);
  }
};

template <class P>
void train(const Garments& data, const Garments& test, hs::Index max_steps) {
  const hs::Context<> context({.seed = 1});
  Net<P> net;
  context.initialize(net);
  const hs::TrainerOptions options{.epochs = 3, .max_steps = max_steps, .batch = 64};
  const hs::Index steps = hs::total_steps(options, data.size());
  hs::AdamW optimizer(net, {.lr = 4e-3, .schedule = {steps / 10, steps, hs::Decay::cosine}});
  hs::LossScaler<P> scaler;
  const auto loss = [&](const auto& batch) {
    return hs::cross_entropy(net(context.input<P>(batch.first)), batch.second);
  };
  const hs::Progress end = hs::Trainer(context, optimizer, scaler, options).fit(data, loss);

  const auto mode = context.evaluation();
  const std::vector<hs::Index> rows = hs::shuffled_order(test.size(), 0, 0);
  double accuracy = 0;
  for (std::size_t first = 0, part = rows.size() / 100; first < rows.size(); first += part) {
    const auto [images, labels] = test.batch(std::span(rows).subspan(first, part));
    accuracy += hs::accuracy(net(context.input<P>(images)).to_host(), labels) / 100;
  }
  std::cout << hs::precision_name<P>() << " accuracy " << accuracy << " after " << end.seconds << " s" << std::endl;
}

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const Garments data(folder + "/train", 60000), test(folder + "/t10k", 10000);
  const hs::Index steps = argc > 2 ? std::stoi(argv[2]) : 0;
  train<hs::Precision<float>>(data, test, steps);
  train<hs::Precision<hs::half>>(data, test, steps);
  train<hs::Precision<hs::bfloat16>>(data, test, steps);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
