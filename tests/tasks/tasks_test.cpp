// Tasks from C++. The programs' tests cover what a flag can reach.
#include <halfstep/tasks.hpp>
#include <halfstep/tasks/stratified_split.hpp>
#include <support/device.hpp>

#include <set>

namespace halfstep::test::tasks_cases {

TEST_CASE("holding out keeps groups together, divides each class alike, and leaves each one something to train on") {
  std::mt19937 random(1);
  for (std::uint64_t trial = 0; trial < 200; ++trial) {
    const bool with_copies = trial % 2 == 0;
    const double share = 0.05 + 0.1 * static_cast<double>(random() % 6);
    const auto classes = 1 + random() % 6;
    std::vector<detail::tasks::SplitKey> keys;
    for (std::uint64_t row = 0, rows = 150 + random() % 200; row < rows; ++row) {
      // Later classes are rare, and copies need not agree on theirs.
      const auto stratum = static_cast<std::uint32_t>(random() % classes * (random() % classes) / classes);
      keys.push_back({.group = with_copies ? random() % 90 : row, .stratum = stratum});
    }
    INFO("trial ", trial);
    const std::vector<bool> held = detail::tasks::choose_held_out(keys, share, trial);
    CHECK(held == detail::tasks::choose_held_out(keys, share, trial));
    CHECK(held != detail::tasks::choose_held_out(keys, share, trial + 1));

    std::map<std::uint64_t, std::set<bool>> sides;
    std::map<std::uint32_t, double> all;
    std::map<std::uint32_t, double> held_out;
    for (std::size_t row = 0; row < keys.size(); ++row) {
      sides[keys[row].group].insert(held[row]);
      ++all[keys[row].stratum];
      held_out[keys[row].stratum] += held[row] ? 1 : 0;
    }
    CHECK(std::all_of(sides.begin(), sides.end(), [](const auto& group) { return group.second.size() == 1; }));
    for (const auto& [stratum, size] : all) {
      CHECK(held_out[stratum] < size);
      if (with_copies || size < 2) continue;
      CHECK(held_out[stratum] >= 1);
      CHECK(std::abs(held_out[stratum] - share * size) < 1);
    }
  }
}

TEST_CASE("a model is fine-tuned on texts in memory, and predicts the same once it is saved") {
  const Log quiet = [](std::string_view /*line*/) {};
  const Context<Cpu> context({.seed = 1, .log = quiet});
  const auto task = TextClassification::open(data_path("tiny-distilbert").string(), {.log = quiet});
  const auto train = task.examples({"a", "b", "a a", "b b"}, {"first", "second", "first", "second"});
  const auto unlabelled = task.examples({"b", "a"});
  auto model = task.load<Fp32>(context);
  CHECK_ERROR(fine_tune(model, unlabelled, {}), "need labels");
  CHECK_ERROR(fine_tune(model, train, {}, {.resume = true}), "--resume needs");
  CHECK_ERROR(split(train, 1), "below 1");
  CHECK_ERROR(task.examples({"a"}, {"x", "y"}), "1 texts, but 2 labels");

  const RunResult result = fine_tune(model, train, train, {.epochs = 60, .lr = 3e-3});
  CHECK(result.output.empty());
  CHECK(result.evaluation["accuracy"] == 1);
  CHECK(model.evaluate(train).metrics == result.evaluation.metrics);
  CHECK_ERROR(result.evaluation["f1"], "no 'f1'", "accuracy");
  CHECK_ERROR(model.evaluate(unlabelled), "needs labelled");
  CHECK_ERROR(fine_tune(model, train, {}), "fine-tuned already");
  const std::vector<Classification> predictions = model.predict(unlabelled);
  REQUIRE(predictions.size() == 2);
  CHECK(predictions[0].labels == std::vector<std::string>{"second"});
  CHECK(predictions[1].labels == std::vector<std::string>{"first"});
  CHECK(model.predict(train).size() == 4);

  const TemporaryFolder folder;
  model.save(folder.path());
  CHECK_ERROR(model.save(folder.path()), "--overwrite");
  model.save(folder.path(), {.overwrite = true});
  const auto saved = TextClassification::open(folder.path().string(), {.log = quiet});
  CHECK(saved.load<Fp32>(context).predict(unlabelled)[0].scores == predictions[0].scores);
  CHECK_ERROR(saved.load<Fp32>(context).predict(task.examples({"a"}, {}, {"b"})), "takes single texts");
}

}  // namespace halfstep::test::tasks_cases
