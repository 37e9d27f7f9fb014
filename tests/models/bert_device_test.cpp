#include <halfstep/models/text_models.hpp>
#include <support/device.hpp>

namespace halfstep::test::bert_cases {
namespace {

constexpr const char* tiny_models[] = {"tiny-bert", "tiny-distilbert", "tiny-roberta", "tiny-xlm-roberta",
                                       "tiny-xlnet"};
constexpr Index examples = 30;

// From the embeddings to the logits, a value is stored 3 times, then 8 times a layer, then 3 times; its gradient as
// often again. Rounding errors are independent, so they add up like a square root. The longest sum has 64 terms.
template <class P>
const double forward_bound = std::sqrt(22.0) * bound<P>(1, 8);
template <class P>
const double backward_bound = std::sqrt(44.0) * bound<P>(1, 8);

/// A model from tests/data, with the batch and the results that `transformers` had.
template <class P>
struct Tiny {
  std::string name;
  Context<D> context = make_context();
  BertClassifier<P, D> model{read_bert_config(data_path(name))};

  explicit Tiny(const char* folder) : name(folder) {
    const LoadReport report = load_pretrained(context, model, data_path(name));
    REQUIRE(report.fresh.empty());
    REQUIRE(report.unused.empty());
    context.set_training(false);
  }

  Values expected(const std::string& tensor) const { return reference(name, tensor).values; }

  HostTensor<int> rows(const char* tensor, Index first, Index count) const {
    const auto all = reference(name, tensor);
    const Index width = all.shape.elements() / examples;
    const auto begin = all.values.begin() + first * width;
    return {all.shape.with(0, count), detail::convert_all<int>(Values(begin, begin + count * width))};
  }

  TokenBatch<D> batch(Index first = 0, Index count = examples) const {
    return TokenBatch<D>::from_padded(
        context, rows("input_ids", first, count), rows("attention_mask", first, count),
        name == "tiny-bert" || name == "tiny-xlnet" ? rows("token_type_ids", first, count) : HostTensor<int>{});
  }

  Loss<D> loss(Index first = 0, Index count = examples) const {
    return cross_entropy(model(batch(first, count)), rows("labels", first, count).values);
  }

  std::pair<Values, Values> logits_and_gradients() {
    const auto logits = model(batch());
    StaticScaler scaler(1024);
    scaler.backward(cross_entropy(logits, rows("labels", 0, examples).values));
    return {logits.template to_vector<double>(), gradients_of(model)};
  }

  /// The losses of ten steps, and how the weights changed.
  std::pair<Values, Values> train(Optimizer optimizer) {
    const Values before = weights_of(model);
    StaticScaler scaler(256);
    Values losses;
    for (Index step = 0; step < 10; ++step) {
      scaler.backward(loss(3 * step, 3));
      losses.push_back(scaler.step(optimizer).loss());
    }
    Values change = weights_of(model);
    for (std::size_t i = 0; i < change.size(); ++i) change[i] -= before[i];
    return {losses, change};
  }
};

double rms_difference(const Values& a, const Values& b) {
  return relative_error(a, b) *
         std::sqrt(std::inner_product(b.begin(), b.end(), b.begin(), 0.0) / static_cast<double>(b.size()));
}

constexpr Schedule ten_steps{2, 10, Decay::linear};

}  // namespace

TEST_CASE_TEMPLATE("logits and every gradient agree with transformers", P, Fp32, Fp16, Bf16, Fp64) {
  for (const char* name : tiny_models) {
    CAPTURE(std::string(name));
    Tiny<P> tiny(name);
    const auto [logits, gradients] = tiny.logits_and_gradients();
    CHECK(relative_error(logits, tiny.expected("logits")) <= forward_bound<P>);
    // The reference is stored as float.
    CHECK(relative_error(gradients, tiny.expected("gradients")) <= backward_bound<P> + roundoff<float>);
    if constexpr (sizeof(typename P::compute) == 2) {
      const double ratios[] = {
          rms_difference(logits, tiny.expected("logits")) / tiny.expected(precision_name<P>() + ".logits_error")[0],
          rms_difference(gradients, tiny.expected("gradients")) /
              tiny.expected(precision_name<P>() + ".gradients_error")[0]};
      MESSAGE(std::string(name), " in ", precision_name<P>(), ", our error over PyTorch's: logits ", ratios[0],
              ", gradients ", ratios[1]);
      CHECK(ratios[0] <= 1.25);
      CHECK(ratios[1] <= 1.25);
    }
  }
}

TEST_CASE("per-layer, per-token and pooled outputs agree with transformers and each other") {
  for (const char* name : tiny_models) {
    const Tiny<Fp32> tiny(name);
    const auto& encoder = tiny.model.encoder;
    const auto states = encoder.hidden_states(tiny.batch());
    REQUIRE(states.size() == 3);
    for (int layer = 0; layer < 3; ++layer) {
      CHECK(relative_error(slice(states[layer], 1, 0, 8).to_vector(),
                           tiny.expected("hidden" + std::to_string(layer))) <= forward_bound<Fp32>);
    }
    CHECK(encoder(tiny.batch(0, 3)).lengths() == std::vector{40, 1, states[2].lengths()[2]});
    // With dropout too, computing only the first tokens changes nothing. XLNet's last ones draw other masks.
    const bool xlnet = tiny.name == "tiny-xlnet";
    tiny.context.set_training(!xlnet);
    const auto full = encoder.pool(encoder(tiny.batch(0, 3))).to_vector();
    tiny.context.begin_micro_batch(0);
    CHECK(relative_error(encoder.pooled(tiny.batch(0, 3)).to_vector(), full) <= forward_bound<Fp32>);
    if (!xlnet) CHECK_ERROR(encoder(TokenBatch(tiny.context, {std::vector<int>(41)})), "40 positions", "41 tokens");
    CHECK_ERROR(encoder(TokenBatch(tiny.context, {{57}})), "word_embedding", "index 57");
  }
}

TEST_CASE("RoBERTa's positions follow the padding id") {
  const auto context = make_context();
  const TokenBatch padded(context, {{0, 7, 2, 1, 1}, {1, 0, 2}});
  CHECK(detail::positions_after_padding(padded, 1).values() == std::vector{2, 3, 4, 1, 1, 1, 2, 3});
  BertConfig config{.architecture = Architecture::xlm_roberta,
                    .vocabulary = 8,
                    .width = 4,
                    .layers = 1,
                    .heads = 1,
                    .feed_forward = 4,
                    .positions = 514,
                    .padding_id = 3};
  CHECK(config.max_tokens() == 510);
  config.padding_id = 1;
  Bert<Fp32, D> model(config);
  context.initialize(model);
  CHECK(model.pooled(TokenBatch(context, {std::vector<int>(512)})).shape() == Shape{1, 4});
  CHECK_ERROR(model(TokenBatch(context, {std::vector<int>(513)})), "512 positions", "513 tokens");
  config.padding_id = 513;
  CHECK_ERROR((Bert<Fp32, D>(config)), "padding id 513");
}

TEST_EACH_PRECISION("XLNet pads on the left, and its classifier reads the last position") {
  const Tiny<P> tiny("tiny-xlnet");
  const auto theirs = [&](const char* name) {
    return HostTensor<int>{{1, 7}, detail::convert_all<int>(tiny.expected(std::string("pair.") + name))};
  };
  REQUIRE(theirs("token_type_ids").values == std::vector{3, 3, 0, 0, 1, 1, 2});
  const Encoding pair = Tokenizer::load(data_path("tiny-xlnet")).encode_pair("a", "b");
  const auto padded =
      TokenBatch<D>::from_padded(tiny.context, theirs("input_ids"), theirs("attention_mask"), theirs("token_type_ids"));
  CHECK(padded.ids().values() == pair.ids);
  CHECK(padded.type_ids().values() == pair.type_ids);
  const auto logits = tiny.model(TokenBatch(tiny.context, {pair.ids}, {pair.type_ids})).to_vector();
  CHECK(logits == tiny.model(padded).to_vector());
  CHECK(relative_error(logits, tiny.expected("pair.logits")) <= forward_bound<P>);
}

TEST_EACH_PRECISION("an answer's logits, loss and gradients agree with transformers") {
  for (const char* name : tiny_models) {
    CAPTURE(std::string(name));
    const Tiny<P> tiny(name);
    const auto expected = [&](const char* part) { return reference("answers", tiny.name + "." + part).values; };
    BertConfig config = tiny.model.config();
    config.span_head.emplace();
    BertAnswerer<P, D> model(config);
    CHECK(load_pretrained(tiny.context, model, data_path(name)).fresh ==
          std::vector<std::string>{"qa_outputs.weight", "qa_outputs.bias"});
    for_each_parameter(model, [&](const std::string& path, auto& parameter) {
      if (path.starts_with("qa_outputs")) parameter.assign(expected(path.c_str()));
    });
    const auto logits = model(tiny.batch(0, 6)).span;
    const Loss<D> loss = position_cross_entropy(logits, detail::convert_all<int>(expected("positions")));
    CHECK(relative_error(logits.to_vector(), expected("logits")) <= forward_bound<P>);
    CHECK(relative_error(Values{loss.value()}, expected("loss")) <= forward_bound<P>);
    StaticScaler(1024).backward(loss);
    CHECK(relative_error(every(13, gradients_of(model)), expected("gradients")) <= backward_bound<P>);
  }
}

TEST_CASE("ten steps of AdamW in double agree with PyTorch") {
  for (const char* name : tiny_models) {
    Tiny<Fp64> tiny(name);
    const auto [losses, change] = tiny.train(AdamW(tiny.model, {.clip_norm = 1, .schedule = ten_steps}));
    CHECK(relative_error(losses, tiny.expected("adamw.losses")) <= 10 * backward_bound<Fp64>);
    CHECK(relative_error(change, tiny.expected("adamw.change")) <= roundoff<float>);
  }
}

TEST_EACH_PRECISION("ten steps of SGD agree with PyTorch") {
  Tiny<P> tiny("tiny-bert");
  const Values before = weights_of(tiny.model), expected = tiny.expected("sgd.change");
  const auto [losses, change] =
      tiny.train(Sgd(tiny.model, {.lr = 0.05, .momentum = 0.9, .clip_norm = 1, .schedule = ten_steps}));
  CHECK(relative_error(losses, tiny.expected("sgd.losses")) <= backward_bound<P>);
  // Each step adds a gradient's error, and a rounding of the master weights, which are much larger than their change.
  const Values zeros(before.size());
  const double master = roundoff<float> * rms_difference(zeros, before) / rms_difference(zeros, expected);
  CHECK(relative_error(change, expected) <= std::sqrt(10.0) * (backward_bound<P> + master));
}

TEST_EACH_PRECISION("recomputed layers give the same bits, with dropout on, and keep less") {
  for (const char* name : {"tiny-distilbert", "tiny-xlnet"}) {
    Values gradients[2];
    Index kept[2];
    for (const int again : {0, 1}) {
      Tiny<P> tiny(name);
      tiny.context.set_training(true);
      tiny.context.set_recomputing(again == 1);
      StaticScaler scaler(256);
      // A second micro-batch shows whether the first left the random numbers where they were.
      scaler.backward(tiny.loss(2, 2));
      const Index before = tiny.context.memory().bytes;
      const Loss<D> loss = tiny.loss(4, 4);
      kept[again] = tiny.context.memory().bytes - before;
      scaler.backward(loss);
      gradients[again] = gradients_of(tiny.model);
    }
    CHECK(gradients[0] == gradients[1]);
    CHECK(kept[1] < kept[0]);
  }
}

TEST_EACH_PRECISION("with dropout on, how a batch is cut up does not change its gradient") {
  for (const char* name : {"tiny-bert", "tiny-xlnet"}) {
    const auto gradient = [&](const std::vector<Index>& parts, bool training) {
      Tiny<P> tiny(name);
      tiny.context.set_training(training);
      StaticScaler scaler(256);
      for (Index first = 0; const Index count : parts) {
        tiny.context.begin_micro_batch(first);
        scaler.backward(tiny.loss(2 + first, count));
        first += count;
      }
      return gradients_of(tiny.model);
    };
    const Values whole = gradient({6}, true);
    CHECK(relative_error(gradient({1, 3, 2}, true), whole) <= backward_bound<P>);
    CHECK(relative_error(gradient({6}, false), whole) > 0.1);
    CHECK(gradient({6}, true) == whole);
  }
}

}  // namespace halfstep::test::bert_cases
