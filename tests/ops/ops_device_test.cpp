#include <support/recorded_ops.hpp>

namespace halfstep::test::ops_cases {

#define CHECK_LOSS(name, roundings, ...)                           \
  check_loss<P>(name, 1, roundings, [&](const Leaves<P>& leaves) { \
    const auto x = leaves[0];                                      \
    return __VA_ARGS__;                                            \
  })

TEST_CASE_TEMPLATE("elementwise ops agree with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  CHECK_OP("relu", 1, 0, relu(x[0]));
  CHECK_OP("gelu", 1, 1, gelu(x[0]));
  CHECK_OP("gelu_tanh", 1, 1, gelu_tanh(x[0]));
  CHECK_OP("silu", 1, 1, silu(x[0]));
  CHECK_OP("tanh", 1, 1, tanh(x[0]));
  CHECK_OP("sigmoid", 1, 1, sigmoid(x[0]));
  CHECK_OP("exp", 1, 1, exp(x[0]));
  CHECK_OP("log", 1, 1, log(abs(x[0])));
  CHECK_OP("sqrt", 1, 1, sqrt(abs(x[0])));
  CHECK_OP("scalars", 1, 2, 0.3 - x[0] / 7);
  CHECK_OP("reciprocal", 1, 1, 3 / x[0]);
  CHECK_OP("add", 2, 1, x[0] + x[1]);
  CHECK_OP("subtract", 2, 1, x[0] - x[1]);
  CHECK_OP("subtract_same", 2, 1, x[0] - x[1]);
  CHECK_OP("multiply", 2, 1, x[0] * x[1]);
  CHECK_OP("square", 1, 1, [](const auto& y) { return y * y; }(x[0]));
  CHECK_OP("divide", 2, 1, x[0] / x[1]);
}

TEST_CASE_TEMPLATE("reductions, shapes and products agree with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  CHECK_OP("sum_middle", 1, 1, sum(x[0], 1));
  CHECK_OP("mean_last", 1, 1, mean(x[0], -1, {.keep_axis = true}));
  CHECK_OP("sum_all", 1, 1, sum(x[0]));
  CHECK_OP("max", 1, 0, max(x[0], 1));
  CHECK_OP("min", 1, 0, min(x[0], -1));
  CHECK_OP("reshape", 1, 0, reshape(x[0], {4, -1}));
  CHECK_OP("transpose", 1, 0, transpose(x[0], 0, 2));
  CHECK_OP("transpose_last", 1, 0, transpose(x[0]));
  CHECK_OP("broadcast_to", 1, 1, broadcast_to(x[0], {2, 3, 4}));
  CHECK_OP("slice", 1, 0, slice(x[0], 1, 2, 5));
  CHECK_OP("concatenate", 2, 0, concatenate({x[0], x[1], x[0]}, 1));
  CHECK_OP("gather", 1, 1, gather(x[0], Indices(x.context, {4, 0, 4, 2}, {2, 2}), 1));
  CHECK_OP("softmax", 1, 1, softmax(x[0]));
  CHECK_OP("softmax_first", 1, 1, softmax(x[0], 0));
  CHECK_OP("log_softmax", 1, 1, log_softmax(x[0]));
  CHECK_OP("masked_softmax", 1, 1, masked_softmax(x[0], x.constant({1, 0, 1, 1, 0})));
  CHECK_OP("matmul", 2, 1, matmul(x[0], x[1]));
  CHECK_OP("matmul_batched", 2, 2, matmul(x[0], x[1]));
}

TEST_CASE_TEMPLATE("ops on sequences agree with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  CHECK_OP("first_token", 1, 0, first_token(as_sequences(x[0], {3, 1, 5})));
  CHECK_OP("mean_pool", 1, 1, mean_pool(as_sequences(x[0], {3, 1, 5})));
  CHECK_OP("pad", 1, 0, pad(as_sequences(x[0], {3, 1, 5})));
  CHECK_OP("pack", 1, 0, pack(x[0], HostTensor<int>{{1, 5}, {1, 0, 1, 1, 0}}));
  CHECK_OP("attention", 3, 3,
           attention(as_sequences(x[0], {3, 1, 5}), as_sequences(x[1], {2, 4, 3}), x[2], {.heads = 2}));
}

TEST_CASE_TEMPLATE("losses agree with PyTorch", P, Fp32, Fp16, Bf16, Fp64) {
  const std::vector<int> labels{2, -100, 0, 10, 2};
  const Values weights{0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2, 2.25, 2.5, 2.75}, targets{0, 1, 0.25, 1, 0.3, 0};
  CHECK_LOSS("cross_entropy", 1, cross_entropy(x, labels));
  CHECK_LOSS("weighted", 1, cross_entropy(x, labels, {.class_weights = weights}));
  CHECK_LOSS("smoothed", 1, cross_entropy(x, labels, {.label_smoothing = 0.125}));
  CHECK_LOSS("weighted_smoothed", 1, cross_entropy(x, labels, {.class_weights = weights, .label_smoothing = 0.125}));
  CHECK_LOSS("binary_cross_entropy", 1, binary_cross_entropy(x, targets));
  CHECK_LOSS("mean_squared_error", 1, mean_squared_error(x, targets));
  CHECK_LOSS("combined", 2, mean_squared_error(x, targets) + 0.25 * mean_loss(slice(x, 0, 0, 2)));
}

TEST_CASE("ops name what they needed and what they got") {
  const Leaves<Fp32> x({{{2, 3}, Values(6)}, {{4}, Values(4)}});
  CHECK_ERROR(x[0] + x[1], "add", "[2, 3]", "[4]");
  CHECK_ERROR(matmul(x[0], x[0]), "matmul", "[2, 3] and [2, 3]");
  CHECK_ERROR(reshape(x[0], {4, -1}), "reshape", "[2, 3]");
  CHECK_ERROR(sum(x[0], 2), "sum", "no axis 2");
  CHECK_ERROR(slice(x[0], 1, 2, 4), "slice", "[2, 4)");
  CHECK_ERROR(concatenate({x[0], x[1]}, 0), "concatenate", "[4]");
  CHECK_ERROR(gather(x[0], Indices(x.context, {0, 2})), "gather", "index 2 at position 1");
  CHECK_ERROR(first_token(x[0]), "first_token", "needs sequences");
  CHECK_ERROR(first_token(as_sequences(x[0], {2, 0})), "sequence 1 is empty");
  CHECK_ERROR(as_sequences(x[0], {1, 2}), "add up to 3");
  CHECK_ERROR(as_sequences(x[1], {1, 3}) + as_sequences(x[1], {2, 2}), "different lengths");
  CHECK_ERROR(dropout(x[0], 1), "dropout", "[0, 1)");
  CHECK_ERROR(cross_entropy(x[0], {0, 3}), "row 1 has the label 3", "3 classes");
  CHECK_ERROR(cross_entropy(x[0], {0}), "1 labels");
  CHECK_ERROR(binary_cross_entropy(x[1], {0, 1, 2, 0}), "target 2 is 2");
  CHECK_ERROR(mean_squared_error(x[1], Values{0, nan, 0, 0}), "target 1");
  CHECK_ERROR(x.context.input<Fp32>({1, 2}, {3}), "needs 3 values");
  CHECK_ERROR(x[1] + make_context().input<Fp32>({1}, {1}), "different contexts");
  CHECK_ERROR(relu(Activation<Fp32, D>{}), "before it was given a value");
  CHECK_ERROR((Linear<Fp32, D>(3, 2)(x[0])), "context.initialize");
}

TEST_EACH_PRECISION("an empty batch gives empty results and zero gradients") {
  const auto context = make_context();
  Linear<P, D> layer(3, 2, {.activation = Nonlinearity::gelu});
  context.initialize(layer);
  const auto y = layer(context.template input<P>(Values{}, {0, 3}));
  CHECK(y.shape() == Shape{0, 2});
  CHECK(sum(y, 0).template to_vector<double>() == Values{0, 0});
  NoScaler scaler;
  scaler.backward(cross_entropy(softmax(dropout(y + y, 0.5)), std::vector<int>{}));
  CHECK(gradients_of(layer) == Values(8));
}

}  // namespace halfstep::test::ops_cases
