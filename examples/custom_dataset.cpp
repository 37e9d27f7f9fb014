// A data set of your own: series of different lengths, kept in TFRecord shards that each hold one class.
#include <halfstep/files.hpp>

#include <iostream>

namespace hs = halfstep;
using P = hs::Precision<hs::bfloat16, float>;

// A data set needs `size` and `batch`. The Trainer chooses the rows, so the order of the files does not matter.
struct Series {
  struct Batch {
    std::vector<float> values;
    std::vector<int> lengths, labels;
  };

  explicit Series(const std::string& pattern) : records({pattern}) {
    records.for_each([&](hs::Index /*row*/, const hs::TfExample& example) {
      lengths.push_back(static_cast<int>(example.floats("values").size()));
    });
  }

  hs::Index size() const { return records.size(); }

  // Optional: with it, the memory plan finds the worst batch.
  hs::Index size_of(hs::Index row) const { return lengths[row]; }

  // With `readers`, other threads call this ahead of the step, so it does the slow work and leaves the context alone.
  Batch batch(std::span<const hs::Index> rows) const {
    Batch result;
    for (const hs::TfExample& example : records.batch(rows)) {
      const std::vector<float>& values = example.floats("values");
      result.values.insert(result.values.end(), values.begin(), values.end());
      result.lengths.push_back(static_cast<int>(values.size()));
      result.labels.push_back(static_cast<int>(example.integers("label").at(0)));
    }
    return result;
  }

  hs::TfRecords records;
  std::vector<int> lengths;
};

struct Net {
  hs::Linear<P> features{1, 32, {.activation = hs::Nonlinearity::gelu}}, output{32, 3};

  auto operator()(const hs::Context<>& context, const Series::Batch& batch) const {
    const auto points = context.input<P>(batch.values, {std::ssize(batch.values), 1});
    return output(hs::mean_pool(features(hs::as_sequences(points, batch.lengths))));
  }
  void visit(auto&& f) { f("features", features), f("output", output); }
};

// Waves whose height is their class.
void write_shards(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  for (int label = 0; label < 3; ++label) {
    hs::TfRecordWriter writer(folder / ("waves-" + std::to_string(label) + ".tfrecord.gz"),
                              {.compression = hs::Compression::gzip});
    for (int i = 0; i < 400; ++i) {
      hs::TfExample::Floats values(20 + i % 40);
      for (int t = 0; t < std::ssize(values); ++t) values[t] = static_cast<float>((1 + label) * std::sin(t + i));
      writer.write({{{"values", values}, {"label", hs::TfExample::Integers{label}}}});
    }
    writer.close();
  }
}

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "waves";
  write_shards(folder);
  const Series data((folder / "waves-*").string());

  const hs::Context<> context({.seed = 1, .log = [](std::string_view line) { std::cerr << line << '\n'; }});
  Net net;
  context.initialize(net);
  hs::AdamW optimizer(net, {.lr = 0.02});
  hs::LossScaler<P> scaler;
  hs::Trainer trainer(context, optimizer, scaler, {.epochs = 8, .readers = 1});
  const auto loss = [&](const Series::Batch& batch) { return hs::cross_entropy(net(context, batch), batch.labels); };
  trainer.fit(data, loss, hs::ProgressBar());

  const auto mode = context.evaluation();
  const Series::Batch all = data.batch(hs::shuffled_order(data.size(), 1, 0));
  const double accuracy = hs::accuracy(net(context, all).to_host(), all.labels);
  std::cout << "accuracy " << accuracy << '\n';
  return accuracy > 0.95 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
