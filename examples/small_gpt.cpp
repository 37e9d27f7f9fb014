// A small GPT from the library's layers, trained to predict each next letter of a text.
#include <halfstep/halfstep.hpp>

#include <iostream>
#include <random>

namespace hs = halfstep;

constexpr hs::Index letters = 128;
constexpr hs::Index features = 64;
constexpr hs::Index piece_length = 24;

template <class P, class D>
struct Block {
  hs::RmsNorm<P, D> first_norm{features};
  hs::MultiHeadAttention<P, D> attention{features, 4, {.key_heads = 2, .causal = true, .rotary = hs::RotaryOptions{}}};
  hs::RmsNorm<P, D> second_norm{features};
  hs::GatedFeedForward<P, D> feed_forward{features, 2 * features};

  hs::Activation<P, D> operator()(const hs::Activation<P, D>& x) const {
    const auto mixed = x + attention(first_norm(x));
    return mixed + feed_forward(second_norm(mixed));
  }

  void visit(auto&& f) {
    f("first_norm", first_norm);
    f("attention", attention);
    f("second_norm", second_norm);
    f("feed_forward", feed_forward);
  }
};

template <class P, class D = hs::Cpu>
struct Gpt {
  hs::Embedding<P, D> table{letters, features, {.initializer = hs::init::normal(0.05)}};
  std::vector<Block<P, D>> blocks = std::vector<Block<P, D>>(2);
  hs::RmsNorm<P, D> norm{features};

  // The table serves as the output layer too. However large it is, this never holds all the logits.
  hs::Loss<D> loss(const hs::TokenBatch<D>& batch, const std::vector<int>& next) const {
    auto x = table(batch.ids());
    for (const auto& block : blocks) x = block(x);
    return hs::linear_cross_entropy(norm(x), table.weight, next);
  }

  void visit(auto&& f) {
    f("table", table);
    f("blocks", blocks);
    f("norm", norm);
  }
};

int main() {
  const std::string text =
      "It was the best of times, it was the worst of times, it was the age of wisdom, it was the age of foolishness, "
      "it was the epoch of belief, it was the epoch of incredulity, it was the season of Light, it was the season of "
      "Darkness, it was the spring of hope, it was the winter of despair.";

  using P = hs::Precision<hs::half, float>;
  const hs::Context<hs::Cpu> context({.seed = 1});
  Gpt<P> gpt;
  context.initialize(gpt);
  constexpr int steps = 150;
  hs::AdamW optimizer(
      gpt,
      {.lr = 1e-2, .clip_norm = 1, .schedule = {.warmup_steps = 10, .total_steps = steps, .decay = hs::Decay::cosine}});
  hs::LossScaler<P> scaler;

  std::mt19937 random(1);
  double loss = 0;
  for (int step = 1; step <= steps; ++step) {
    hs::TokenBatch<>::Sequences pieces;
    std::vector<int> next;
    for (int row = 0; row < 8; ++row) {
      const char* first = &text[random() % (text.size() - piece_length)];
      pieces.emplace_back(first, first + piece_length);
      next.insert(next.end(), first + 1, first + piece_length + 1);
    }
    scaler.backward(gpt.loss(hs::TokenBatch(context, pieces), next));
    loss = scaler.step(optimizer).loss();
    if (step % 25 == 0) std::cout << "step " << step << ": loss " << loss << '\n';
  }
  return loss < 0.5 ? 0 : 1;  // From the last letter alone, no model gets below 1.4.
}
