#include <halfstep/tasks.hpp>
#include <halfstep/tasks/averaging.hpp>
#include <halfstep/tasks/images/mixup.hpp>
#include <halfstep/tasks/stratified_folds.hpp>
#include <support/device.hpp>

#include <set>

namespace halfstep::test::folds_cases {

TEST_CASE("folds keep groups together, and without groups, differ by at most one example of each class") {
  std::mt19937 random(1);
  for (std::uint64_t trial = 0; trial < 100; ++trial) {
    INFO("trial ", trial);
    const bool with_groups = trial % 2 == 0;
    const auto folds = static_cast<Index>(2 + random() % 5);
    std::vector<detail::tasks::SplitKey> keys;
    for (std::uint64_t row = 0, rows = 100 + random() % 100; row < rows; ++row)
      keys.push_back({.group = with_groups ? random() % 40 : row,
                      .stratum = static_cast<std::uint32_t>(random() % 6 * (random() % 6) / 6)});
    const std::vector<Index> fold_of = detail::tasks::choose_folds(keys, folds, trial);
    CHECK(fold_of == detail::tasks::choose_folds(keys, folds, trial));
    CHECK(fold_of != detail::tasks::choose_folds(keys, folds, trial + 1));
    CHECK(std::ssize(std::set(fold_of.begin(), fold_of.end())) == folds);

    std::map<std::uint64_t, std::set<Index>> of_group;
    std::vector<std::vector<Index>> counts(6, std::vector<Index>(folds));
    for (std::size_t row = 0; row < keys.size(); ++row) {
      of_group[keys[row].group].insert(fold_of[row]);
      ++counts[keys[row].stratum][fold_of[row]];
    }
    CHECK(std::all_of(of_group.begin(), of_group.end(), [](const auto& group) { return group.second.size() == 1; }));
    for (const std::vector<Index>& own : counts) {
      const auto [fewest, most] = std::minmax_element(own.begin(), own.end());
      if (!with_groups) CHECK(*most - *fewest <= 1);
    }
  }
  CHECK_ERROR(detail::tasks::choose_folds({{.group = 1, .stratum = 0}, {.group = 1, .stratum = 1}}, 2, 1),
              "there are 1");
}

TEST_CASE("several models' outputs are averaged as probabilities, even where those would round to 1") {
  using detail::tasks::Averaging;
  const auto mean = [](Averaging kind, const std::vector<float>& first, const std::vector<float>& second) {
    return detail::tasks::average_outputs({{.logits = first, .averaging = kind}, {.logits = second, .averaging = kind}},
                                          2)
        .logits;
  };
  const auto ln = [](float x) { return std::log(x); };
  CHECK(mean(Averaging::numbers, {1, 2}, {3, 6}) == std::vector<float>{2, 4});
  const double shift = (7 + std::log(2) + std::log(10)) / 2;
  CHECK(relative_error(mean(Averaging::softmax, {7, 7}, {0, ln(9)}), {shift + std::log(0.3), shift + std::log(0.7)}) <=
        bound<Fp32>(4, 0));
  CHECK(relative_error(mean(Averaging::sigmoid, {0, 0}, {ln(9), -ln(9)}), {std::log(7.0 / 3), std::log(3.0 / 7)}) <=
        bound<Fp32>(4, 0));
  CHECK(relative_error(mean(Averaging::sigmoid, {900, -900}, {1000, -1000}), {900 + std::log(2), -900 - std::log(2)}) <=
        bound<Fp32>(1, 0));
}

TEST_CASE("mixup's shares have the beta distribution's mean and variance") {
  constexpr int draws = 10'000;
  for (const double alpha : {0.001, 0.2, 1.0, 4.0}) {
    double sum = 0;
    double squares = 0;
    for (int draw = 0; draw < draws; ++draw) {
      const double share = detail::tasks::image_task::draw_share(detail::seeded(1, "test").fork(draw), alpha);
      sum += share;
      squares += (share - 0.5) * (share - 0.5);
    }
    // Four standard errors, of terms that lie within 1/2 and 1/8 of their range's middle.
    CHECK(std::abs(sum / draws - 0.5) <= 4 * 0.5 / std::sqrt(draws));
    CHECK(std::abs(squares / draws - 1 / (8 * alpha + 4)) <= 4 * 0.125 / std::sqrt(draws));
  }
}

}  // namespace halfstep::test::folds_cases
