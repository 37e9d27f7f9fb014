#include <support/device.hpp>

namespace halfstep::test::metrics_cases {

TEST_CASE("ROC AUC agrees with scikit-learn, ties included") {
  for (const std::string name : {"auc2", "auc4"}) {
    const auto scores = reference("ops", name + ".scores");
    const auto labels = detail::convert_all<std::int32_t>(reference("ops", name + ".labels").values);
    const double area = roc_auc({scores.shape, detail::convert_all<float>(scores.values)}, labels);
    CHECK(relative_error(Values{area}, reference("ops", name + ".result").values) <= bound<Fp64>(0, 60));
  }
  const HostTensor<float> scores{{4, 2}, {1, 0, 0, 1, 0, 1, 1, 1}};
  CHECK(accuracy(scores, std::vector{0, 1, 0, 0}) == 0.75);
  CHECK_ERROR(roc_auc(scores, std::vector{1, 1, 1, 1}), "undefined");
  CHECK(accuracy(scores, std::vector<std::size_t>{0, 1, 0, 0}) == 0.75);
  CHECK(accuracy(scores, std::array<std::uint8_t, 4>{0, 1, 0, 0}) == 0.75);
  CHECK(accuracy(scores, {0, 1, 0, 0}) == 0.75);
  CHECK_ERROR(accuracy(scores, std::vector<std::int64_t>{0, 1, 0, 4294967296}), "4294967296 does not fit 32 bits");
  CHECK_ERROR(accuracy(scores, std::vector{0}), "1 labels");
  CHECK_ERROR(accuracy({{1, 2}, {0, NAN}}, std::vector{0}), "NaN");
}

TEST_CASE("the metrics of targets agree with scikit-learn and SciPy, ties included") {
  const auto table = [](const char* name) {
    const auto stored = reference("ops", name);
    return HostTensor<float>{stored.shape, detail::convert_all<float>(stored.values)};
  };
  const auto scores = table("targets.scores"), targets = table("targets.targets");
  const Values ours{multi_label_accuracy(scores, targets), multi_label_auc(scores, targets).value(),
                    rmse(scores, targets), pearson(scores, targets).value(), spearman(scores, targets).value()};
  CHECK(relative_error(ours, reference("ops", "targets.result").values) <= bound<Fp64>(0, 180));

  // A label that never varies is left out.
  const HostTensor<float> guesses{{2, 2}, {0.1F, 0.9F, 0.8F, 0.2F}}, constant{{2, 2}, {1, 0, 1, 0}};
  CHECK(multi_label_auc(guesses, {{2, 2}, {0, 0, 1, 0}}) == 1);
  CHECK_FALSE(multi_label_auc(guesses, constant).has_value());
  CHECK_FALSE(pearson(guesses, constant).has_value());
  CHECK_ERROR(rmse(guesses, {{4, 1}, {0, 0, 1, 0}}), "[2, 2]", "[4, 1]");
  CHECK_ERROR(spearman(guesses, {{2, 2}, {0, 0, NAN, 0}}), "example 1");
}

TEST_CASE("rankings from logits do not depend on how confident the model is") {
  const auto scores = reference("ops", "auc2.scores");
  const auto labels = detail::convert_all<std::int32_t>(reference("ops", "auc2.labels").values);
  for (const float confidence : {1.0F, 1024.0F}) {
    HostTensor<float> two{scores.shape};
    for (Index i = 0; i < scores.shape[0]; ++i)
      two.values.insert(two.values.end(), {0, confidence * static_cast<float>(scores.values[2 * i + 1])});
    CHECK(relative_error(Values{roc_auc_from_logits(two, labels)}, reference("ops", "auc2.result").values) <=
          bound<Fp64>(0, 60));
  }

  // Every best class has a probability of 1, even in double. The two wrong ones are the least certain.
  const HostTensor<float> logits{{4, 3}, {900, 0, 0, 0, 800, 0, 700, 0, 5, 0, 0, 750}};
  CHECK(global_average_precision_from_logits(logits, std::vector{0, 1, 2, 1}) == 0.5);
  CHECK(global_average_precision(best_classes(logits), std::vector<float>(4, 1), std::vector{0, 1, 2, 1}) == 0.25);
  // Class 0 is ranked without fault. Class 1 wins 3 of 4 pairs, and class 2 wins 2 of 3.
  CHECK(roc_auc_from_logits(logits, std::vector{0, 1, 2, 1}) == doctest::Approx((1 + 0.75 + 2.0 / 3) / 3));
  CHECK(multi_label_auc({{3, 1}, {100, 300, 200}}, {{3, 1}, {0, 1, 0}}) == 1);
}

TEST_CASE("log-odds are those of the softmax") {
  const HostTensor<float> logits{{3, 3}, {1, 2, 4, -1, -1, -1, 0, 3, 3}};
  Values expected;
  for (int i = 0; i < 9; ++i) {
    double sum = 0;
    for (int c = 0; c < 3; ++c) sum += std::exp(double{logits.values[i / 3 * 3 + c]});
    const double p = std::exp(double{logits.values[i]}) / sum;
    expected.push_back(std::log(p / (1 - p)));
  }
  CHECK(relative_error(log_odds(logits).values, expected) <= bound<Fp64>(0));
  CHECK(log_odds({{1, 2}, {5000, -5000}}).values == Values{10000, -10000});
  CHECK_ERROR(log_odds({{1, 2}, {NAN, 0}}), "example 0");
  CHECK_ERROR(best_classes({{1, 2}, {NAN, 0}}), "NaN");
}

}  // namespace halfstep::test::metrics_cases
