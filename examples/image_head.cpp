// EfficientNet-B3 under a head of one's own: pooling, Dense(512), BatchNorm and a classifier.
// usage: image_head IMAGES OUTPUT [MODEL]    where IMAGES has a folder of image files for each class
#include <halfstep/vision.hpp>

#include <fstream>
#include <iostream>

namespace hs = halfstep;
namespace fs = std::filesystem;
using P = hs::Precision<hs::bfloat16, float>;

struct Head {
  hs::Linear<P> dense;
  hs::BatchNorm<P> norm{512, {.activation = hs::Nonlinearity::relu}};
  hs::Dropout dropout{0.3};
  hs::Linear<P> classifier;

  Head(hs::Index features, hs::Index classes) : dense(features, 512, {.bias = false}), classifier(512, classes) {}
  auto operator()(const hs::Activation<P>& x) const {
    return classifier(dropout(norm(dense(hs::global_average_pool(x)))));
  }
  void visit(auto&& f) { f("dense", dense), f("norm", norm), f("classifier", classifier); }
};

struct Model {
  hs::ImageEncoder<P> encoder;
  Head head;

  Model(const hs::ImageConfig& config, hs::Index classes) : encoder(config), head(config.features(), classes) {}
  auto operator()(const hs::Activation<P>& images) const { return head(encoder(images)); }
  void visit(auto&& f) { f("encoder", encoder), f("head", head); }
};

struct Photos {
  hs::ImagePreprocessing preprocessing;
  std::vector<fs::path> files{};
  std::vector<std::int32_t> labels{};

  hs::Index size() const { return std::ssize(files); }

  // The Trainer passes the epoch, so each one sees other crops, and a run still repeats exactly.
  auto batch(std::span<const hs::Index> rows, std::optional<hs::Index> epoch = {}) const {
    std::vector<hs::Image> views;
    std::vector<std::int32_t> classes;
    for (const hs::Index row : rows) {
      const hs::Image image = hs::read_image(files[row]);
      views.push_back(epoch ? preprocessing.random_view(image, 1, *epoch, row) : preprocessing.centre_view(image));
      classes.push_back(labels[row]);
    }
    return std::pair(preprocessing.normalize(views), classes);
  }
};

/// Without hidden ones, such as .DS_Store.
std::set<fs::path> entries_of(const fs::path& folder) {
  std::set<fs::path> entries(fs::directory_iterator(folder), fs::directory_iterator{});
  std::erase_if(entries, [](const fs::path& entry) { return entry.filename().string().starts_with('.'); });
  return entries;
}

int main(int argc, char** argv) try {
  if (argc < 3) throw hs::Error("usage: image_head IMAGES OUTPUT [MODEL]");
  const hs::Context<> context({.seed = 1, .log = [](std::string_view line) { std::cerr << line << '\n'; }});
  const fs::path pretrained = hs::fetch_image_model(argc > 3 ? argv[3] : "timm/efficientnet_b3.ra2_in1k"),
                 output = argv[2];
  hs::ImageConfig config = hs::read_image_config(pretrained);
  config.drop_connect = 0.2;

  // Every fifth image is held out.
  Photos train{config.preprocessing}, valid{config.preprocessing};
  std::int32_t classes = 0;
  std::string names;
  for (const fs::path& folder : entries_of(argv[1])) {
    if (!fs::is_directory(folder)) continue;
    for (const fs::path& file : entries_of(folder)) {
      Photos& part = (train.size() + valid.size()) % 5 == 4 ? valid : train;
      part.files.push_back(file), part.labels.push_back(classes);
    }
    ++classes, names += folder.filename().string() + '\n';
  }

  Model model(config, classes);
  hs::load_pretrained(context, model.encoder, pretrained);
  context.initialize(model);  // Only the head has no values yet.

  const auto loss = [&](const auto& batch) {
    return hs::cross_entropy(model(context.input<P>(batch.first)), batch.second);
  };
  const auto evaluate = [&] {
    hs::HostTensor<float> logits{{valid.size(), classes}};
    for (hs::Index row = 0; row < valid.size(); ++row) {
      for (const float logit : model(context.input<P>(valid.batch({&row, 1}).first)).to_vector())
        logits.values.push_back(logit);
    }
    return hs::Metrics{{"accuracy", hs::accuracy(logits, valid.labels)}};
  };
  // The head's BatchNorm cannot train on a last batch of one.
  const hs::TrainerOptions options{.epochs = 4, .batch = 16, .evaluate = evaluate, .drop_last = true, .readers = 1};
  hs::AdamW optimizer(model,
                      {.lr = 3e-4,
                       .decay_vectors = false,
                       .schedule = {.total_steps = hs::total_steps(options, train.size()), .decay = hs::Decay::cosine},
                       .groups = {{.match = {"head"}, .lr = 2e-3}}});
  hs::LossScaler<P> scaler;
  const hs::Progress end = hs::Trainer(context, optimizer, scaler, options).fit(train, loss, hs::ProgressBar());

  hs::save_pretrained(model.encoder, output);
  hs::save_weights(model.head, output / "head.safetensors");
  if (!(std::ofstream(output / "classes.txt") << names << std::flush)) throw hs::Error("cannot write classes.txt");
  std::cout << "accuracy " << end.metrics[0].second << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
