// Fused attention against its composition in double on the CPU, at sizes that cross the kernels' tiles and blocks.
#include <support/outcome.hpp>

namespace halfstep::test::attention_cases {
namespace {

using Exact = Activation<Fp64>;

/// [heads, tokens, size], with the tokens at the positions from `first` on.
Exact rotated(const Exact& x, Index first, double base) {
  const Index tokens = x.shape()[1];
  const Index pairs = x.shape()[2] / 2;
  Values cosines;
  Values sines;
  for (Index at = 0; at < tokens * pairs; ++at) {
    const Index position = first + at / pairs;
    const double angle =
        static_cast<double>(position) / std::pow(base, static_cast<double>(at % pairs) / static_cast<double>(pairs));
    cosines.push_back(std::cos(angle));
    sines.push_back(std::sin(angle));
  }
  const Exact cosine = x.context().input<Fp64>(cosines, {tokens, pairs});
  const Exact sine = x.context().input<Fp64>(sines, {tokens, pairs});
  const Exact low = slice(x, 2, 0, pairs);
  const Exact high = slice(x, 2, pairs, 2 * pairs);
  return concatenate(std::vector{low * cosine - high * sine, high * cosine + low * sine}, 2);
}

/// [heads, queries, keys]: the mask, plus the bias if there is a fourth input.
Exact added_to_scores(const Leaves<Fp64, Cpu>& x, Index queries, Index keys, const AttentionOptions& options) {
  const Index reach = x.x.back().shape()[0] / 2;
  Values mask;
  std::vector<Index> picks;
  for (Index at = 0; at < options.heads * queries * keys; ++at) {
    const Index distance = at % keys - (at / keys % queries + keys - queries);
    const bool hidden = (options.causal && distance > 0) || (options.window && std::abs(distance) > *options.window);
    mask.push_back(hidden ? -inf : 0);
    picks.push_back((std::clamp(distance, -reach, reach) + reach) * options.heads + at / (queries * keys));
  }
  const Shape shape{options.heads, queries, keys};
  Exact added = x.context.input<Fp64>(mask, shape);
  if (x.x.size() < 4) return added;
  return added + gather(reshape(x[3], {x.x[3].shape().elements()}), Indices(x.context, picks, shape));
}

/// Attention from simple ops. Laid out as [queries, heads, keys], dropout draws the masks of the fused kernel.
Exact composed_attention(const Leaves<Fp64, Cpu>& x, const std::vector<Index>& queries, const std::vector<Index>& keys,
                         const AttentionOptions& options) {
  std::vector<Exact> parts;
  const Index width = x.x[0].shape()[1];
  const Index size = width / options.heads;
  const auto heads = [&](int input, Index first, Index count) {
    const Index own = x.x[input].shape()[1] / size;
    const Exact rows = reshape(slice(x[input], 0, first, first + count), {count, own, size});
    std::vector<Exact> repeated;
    for (Index head = 0; head < options.heads; ++head) {
      const Index source = head * own / options.heads;
      repeated.push_back(slice(rows, 1, source, source + 1));
    }
    return transpose(concatenate(repeated, 1), 0, 1);
  };
  for (Index i = 0, query = 0, key = 0; i < std::ssize(queries); query += queries[i], key += keys[i], ++i) {
    Exact q = heads(0, query, queries[i]);
    Exact k = heads(1, key, keys[i]);
    if (options.rotary) {
      q = rotated(q, keys[i] - queries[i], options.rotary->base);
      k = rotated(k, 0, options.rotary->base);
    }
    const Exact scores = matmul(q, transpose(k)) / std::sqrt(size) + added_to_scores(x, queries[i], keys[i], options);
    x.context.begin_micro_batch(i);
    const auto dropped = dropout(as_sequences(transpose(softmax(scores), 0, 1), {queries[i]}), options.dropout);
    parts.push_back(
        reshape(transpose(matmul(transpose(dropped, 0, 1), heads(2, key, keys[i])), 0, 1), {queries[i], width}));
  }
  return concatenate(parts, 0);
}

struct Variant {
  const char* name;
  Index head_size;
  AttentionOptions options;
  std::optional<Index> bias_reach{};
};

/// The inputs of relative attention: queries, keys, values, the table, three biases and the segments' vectors.
std::vector<HostTensor<double>> relative_inputs(Index queries, Index keys, Index longest, Index heads, Index size) {
  std::vector<HostTensor<double>> tensors;
  for (const Index rows : {queries, keys, keys, 2 * longest - 1, Index{1}, Index{1}, Index{1}, Index{2}}) {
    tensors.push_back(random_tensor({rows, heads * size}, static_cast<unsigned>(tensors.size() + 1)));
    // Three terms would otherwise make every softmax nearly one-hot.
    for (double& value : tensors.back().values) value /= 2;
  }
  return tensors;
}

/// Looks up each pair's row of the table and of the segments' vectors.
Activation<Fp64> composed_relative_attention(const Leaves<Fp64, Cpu>& x, const std::vector<Index>& queries,
                                             const std::vector<Index>& keys, const std::vector<int>& segments,
                                             const AttentionOptions& options) {
  std::vector<Activation<Fp64>> parts;
  const Index width = x.x[0].shape()[1], size = width / options.heads, longest = (x.x[3].shape()[0] + 1) / 2;
  const auto heads = [&](const Activation<Fp64>& rows) {
    return transpose(reshape(rows, {rows.shape()[0], options.heads, size}), 0, 1);
  };
  for (Index s = 0, query = 0, key = 0; s < std::ssize(queries); query += queries[s], key += keys[s], ++s) {
    const auto q = slice(x[0], 0, query, query + queries[s]);
    const auto term = [&](int bias, const Activation<Fp64>& rows, const auto& row_of) {
      std::vector<Index> picks;
      for (Index at = 0; at < options.heads * queries[s] * keys[s]; ++at) {
        const Index line = at / keys[s];
        picks.push_back(line * rows.shape()[0] + row_of(line % queries[s] + keys[s] - queries[s], at % keys[s]));
      }
      const auto products = matmul(heads(q + x[bias]), transpose(heads(rows)));
      return gather(reshape(products, {products.shape().elements()}),
                    Indices(x.context, picks, {options.heads, queries[s], keys[s]}));
    };
    const auto scores = term(4, slice(x[1], 0, key, key + keys[s]), [](Index, Index j) { return j; }) +
                        term(5, x[3], [&](Index i, Index j) { return longest - 1 - (i - j); }) +
                        term(6, x[7], [&](Index i, Index j) { return segments[key + i] == segments[key + j] ? 0 : 1; });
    x.context.begin_micro_batch(s);
    const auto dropped =
        dropout(as_sequences(transpose(softmax(scores / std::sqrt(size)), 0, 1), {queries[s]}), options.dropout);
    const auto mixed = matmul(transpose(dropped, 0, 1), heads(slice(x[2], 0, key, key + keys[s])));
    parts.push_back(reshape(transpose(mixed, 0, 1), {queries[s], width}));
  }
  return concatenate(parts, 0);
}

}  // namespace

TEST_CASE_TEMPLATE("fused attention equals its composition, with dropout and ragged, empty sequences", P, Fp32, Fp16,
                   Bf16, Fp64) {
  const std::vector<Index> queries{67, 1, 0, 5, 3}, keys{33, 70, 4, 0, 1};
  for (const auto& [head_size, rate] :
       {std::pair<Index, double>{5, 0.25}, {32, 0.25}, {64, 0}, {64, 0.25}, {72, 0.25}, {128, 0.25}}) {
    const Index size = head_size;
    CAPTURE(size);
    const AttentionOptions options{.heads = 2, .dropout = rate};
    const std::vector tensors{random_tensor({76, 2 * size}, 1), random_tensor({108, 2 * size}, 2),
                              random_tensor({108, 2 * size}, 3)};
    Leaves<P> x(tensors);
    Leaves<Fp64, Cpu> exact(tensors);
    // Tensor cores round the weights, the output and the scores' gradient; the longest sum has 128 terms.
    check_close(outcome(x, attention(as_sequences(x[0], queries), as_sequences(x[1], keys), x[2], options)),
                outcome(exact, composed_attention(exact, queries, keys, options)), bound<P>(3, 128));
  }
}

#ifdef HALFSTEP_WITH_CUDA
TEST_WITH_BF16("heads of 32 and 64: fused attention in tf32 equals its composition, within that format's digits") {
  using P = Precision<tf32>;
  const std::vector<Index> queries{67, 1, 0, 5, 3}, keys{33, 70, 4, 0, 1};
  for (const Index size : {32, 64}) {
    CAPTURE(size);
    const AttentionOptions options{.heads = 2, .dropout = 0.25};
    const std::vector tensors{random_tensor({76, 2 * size}, 1), random_tensor({108, 2 * size}, 2),
                              random_tensor({108, 2 * size}, 3)};
    Leaves<P> x(tensors);
    Leaves<Fp64, Cpu> exact(tensors);
    // tf32 has half's digits, and the same values are rounded.
    check_close(outcome(x, attention(as_sequences(x[0], queries), as_sequences(x[1], keys), x[2], options)),
                outcome(exact, composed_attention(exact, queries, keys, options)), bound<Fp16>(3, 128));
  }
}

// programs/cuda_counters.sh reads the kernels' use of registers.
TEST_CASE_TEMPLATE("heads of 64: with one key, attention gives that key's value", P, Fp32, Fp16, Bf16, Fp64) {
  Leaves<P> x(relative_inputs(1, 1, 1, 1, 64));
  const std::vector<Index> lengths{1};
  const auto q = as_sequences(x[0], lengths), k = as_sequences(x[1], lengths);
  const auto plain = attention(q, k, x[2], {});
  const auto masked = attention(q, k, x[2], {.causal = true});
  const auto biased = attention(q, k, x[2], x.context.template input<P>(Values{3}, {1, 1}), {});
  const auto relative = detail::relative_attention<P, D>(q, k, x[2], x[3], Indices(x.context, std::vector{0}),
                                                         {&x.x[4], &x.x[5], &x.x[6], &x.x[7]}, {});
  CHECK(plain.to_vector() == x[2].to_vector());
  CHECK(masked.to_vector() == x[2].to_vector());
  CHECK(biased.to_vector() == x[2].to_vector());
  CHECK(relative.to_vector() == x[2].to_vector());
  NoScaler scaler;
  scaler.backward(mean_loss(plain + masked + biased + relative));
  CHECK(relative_error(x.x[2].gradient(), Values(64, 4.0 / 64)) <= bound<P>(1));
}
#endif

TEST_CASE_TEMPLATE("fused relative attention equals its composition, in every input's gradient", P, Fp32, Fp16, Bf16,
                   Fp64) {
  const std::vector<Index> queries{70, 1, 0, 0, 33, 1}, keys{70, 67, 4, 0, 40, 1};
  std::vector<int> segments;
  for (const double value : random_values(182, 11)) segments.push_back(value < -1 ? 0 : value < 1 ? 257 : 256);
  for (const Index size : {5, 64, 72}) {
    CAPTURE(size);
    const AttentionOptions options{.heads = 2, .dropout = size == 72 ? 0 : 0.25};
    const auto tensors = relative_inputs(105, 182, 70, 2, size);
    Leaves<P> x(tensors);
    Leaves<Fp64, Cpu> exact(tensors);
    const auto fused =
        detail::relative_attention<P, D>(as_sequences(x[0], queries), as_sequences(x[1], keys), x[2], x[3],
                                         Indices(x.context, segments), {&x.x[4], &x.x[5], &x.x[6], &x.x[7]}, options);
    // As above, and a gradient is rounded once more as a part of a sum.
    const double limit = bound<P>(4, 128);
    check_close(outcome(x, fused), outcome(exact, composed_relative_attention(exact, queries, keys, segments, options)),
                limit);
    // The segment bias's gradient is one sum a head, which may cancel. That of the segments' vectors has the same terms
    // with varied factors, and so gives the size that its errors are relative to.
    for (const auto& inputs : std::vector<std::vector<int>>{{0}, {1}, {2}, {3}, {4}, {5}, {6, 7}}) {
      CAPTURE(inputs[0]);
      Values ours, theirs;
      for (const int input : inputs) {
        for (const double value : x.x[input].gradient()) ours.push_back(value);
        for (const double value : exact.x[input].gradient()) theirs.push_back(value);
      }
      CHECK(relative_error(ours, theirs) <= limit);
    }
  }
}

TEST_CASE_TEMPLATE("masks, groups, rotary positions and a bias equal their composition", P, Fp32, Fp16, Bf16, Fp64) {
  const std::vector<Index> queries{101, 1, 0, 0, 35, 1};
  const std::vector<Index> keys{101, 70, 4, 0, 72, 1};
  const RotaryOptions rotary{.base = 100};
  const std::vector<Variant> variants{
      {"a decoder", 64, {.heads = 4, .key_heads = 2, .causal = true, .rotary = rotary}},
      {"a window", 32, {.heads = 1, .dropout = 0.25, .window = 33}},
      {"a causal window",
       6,
       {.heads = 3, .dropout = 0.25, .key_heads = 1, .causal = true, .window = 2, .rotary = rotary}},
      {"a bias", 64, {.heads = 2, .dropout = 0.25}, 40},
      {"a bias in a window", 72, {.heads = 1, .window = 9}, 3}};
  for (const Variant& variant : variants) {
    INFO(std::string(variant.name));
    const AttentionOptions& options = variant.options;
    const Index key_width = (options.key_heads > 0 ? options.key_heads : options.heads) * variant.head_size;
    std::vector tensors{random_tensor({138, options.heads * variant.head_size}, 1), random_tensor({248, key_width}, 2),
                        random_tensor({248, key_width}, 3)};
    if (variant.bias_reach) tensors.push_back(random_tensor({2 * *variant.bias_reach + 1, options.heads}, 4));
    Leaves<P> x(tensors);
    Leaves<Fp64, Cpu> exact(tensors);
    const auto q = as_sequences(x[0], queries);
    const auto k = as_sequences(x[1], keys);
    const auto fused = variant.bias_reach ? attention(q, k, x[2], x[3], options) : attention(q, k, x[2], options);
    // As for plain attention. Rotation rounds its result and its gradient, and groups round a sum.
    const double limit = bound<P>(options.rotary ? 6 : 3, 128);
    check_close(outcome(x, fused), outcome(exact, composed_attention(exact, queries, keys, options)), limit);
    for (std::size_t input = 0; input < tensors.size(); ++input) {
      CAPTURE(input);
      CHECK(relative_error(x.x[input].gradient(), exact.x[input].gradient()) <= limit);
    }
  }
}

TEST_CASE("attention never reads the tiles that a mask empties") {
  constexpr Index length = 256;
  constexpr Index size = 32;
  // A weight of 0 times these would be NaN.
  Values values(length * size, nan);
  std::fill_n(values.begin() + 64 * size, 128 * size, 1);
  const auto context = make_context();
  const auto q = as_sequences(context.input<Fp16>(Values(length * size), {length, size}), {length});
  const auto mixed = attention(q, q, context.input<Fp16>(values, {length, size}), {.causal = true, .window = 40});
  CHECK(relative_error(slice(mixed, 0, 128, 192).to_vector<double>(), Values(64 * size, 1)) <= bound<Fp16>(1));
}

TEST_CASE("rotary angles are exact at far positions") {
  const std::vector<double> frequencies = detail::rotary_frequencies("test", {.base = 160000}, 4);
  CHECK(frequencies == Values{1, 0.0025});
  const Values table = detail::rotary_values(frequencies, 8192);
  const Values expected{std::cos(8191.0), std::cos(20.4775), std::sin(8191.0), std::sin(20.4775)};
  // One addition of angles for each of the position's 13 bits, and the rounding of an angle of 20.
  CHECK(relative_error(Values(table.end() - 4, table.end()), expected) <= bound<Fp64>(0, 13 * 3 + 40));
}

TEST_CASE("attention names the option that does not suit its inputs") {
  const auto context = make_context();
  const auto rows = context.input<Fp32>(Values(18), {3, 6});
  const auto x = as_sequences(rows, {2, 1});
  const auto other = as_sequences(rows, {1, 2});
  const auto refuses = [](const char* text, const auto& call) {
    CHECK_THROWS_WITH_AS(call(), doctest::Contains(text), Error);
  };
  refuses("groups for 2 heads", [&] { attention(x, x, x, {.heads = 3, .key_heads = 2}); });
  refuses("of the shape [3, 2]", [&] { attention(x, x, x, {.heads = 3, .key_heads = 1}); });
  refuses("must not be negative", [&] { attention(x, x, x, {.window = -1}); });
  refuses("more queries than keys", [&] { attention(x, other, other, {.causal = true}); });
  refuses("an even head size", [&] { attention(x, x, x, {.heads = 2, .rotary = RotaryOptions{}}); });
  refuses("need 3 rotary", [&] { attention(x, x, x, {.rotary = RotaryOptions{.frequencies = {1}}}); });
  refuses("[2 * reach + 1, 1]", [&] { attention(x, x, x, rows, {}); });
  refuses("takes only the options", [] { RelativeAttention<Fp32, D>(4, 1, {.causal = true}); });
}

}  // namespace halfstep::test::attention_cases
