// From strings to probabilities, on several threads that share one model.
// usage: inference [MODEL], where MODEL is a hub name or the --output folder of classify_text.
#include <halfstep/text.hpp>

#include <future>
#include <iostream>

namespace hs = halfstep;

int main(int argc, char** argv) try {
  const std::string model = argc > 1 ? argv[1] : "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
  // Each caller gets a context of its own, so with many callers one thread each is best.
  const hs::TextClassifier<hs::Precision<hs::bfloat16>> classifier(model, {.context = {.threads = 1}});

  const std::vector<std::string> texts{"The parcel came a day early, thank you!",
                                       "I was charged twice and nobody answers.", "Setting it up took two minutes.",
                                       "It broke within a week."};
  std::vector<std::future<hs::HostTensor<float>>> answers;
  answers.reserve(texts.size());
  for (const std::string& text : texts)
    answers.push_back(std::async(std::launch::async, [&] { return classifier({text}); }));

  for (std::size_t i = 0; i < texts.size(); ++i) {
    const hs::HostTensor<float> probabilities = answers[i].get();
    const std::int32_t best = hs::best_classes(probabilities)[0];
    std::cout << classifier.labels()[best] << " (" << probabilities.values[best] << "): " << texts[i] << '\n';
  }
} catch (const hs::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 2;
}
