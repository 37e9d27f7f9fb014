// The order of an epoch, and reading ahead of the step.
#include <halfstep/data/epoch_order.hpp>
#include <halfstep/data/read_ahead.hpp>
#include <support/device.hpp>

#include <atomic>
#include <set>

namespace halfstep::test::order_cases {
namespace {

using detail::EpochOrder;
using Rows = std::vector<Index>;

struct Numbers {
  Index count, faulty = -1;

  Index size() const { return count; }
  static Index size_of(Index row) { return row * 7 % 101; }
  Rows batch(std::span<const Index> rows) const {
    if (std::count(rows.begin(), rows.end(), faulty) > 0) throw std::logic_error("a faulty row");
    return {rows.begin(), rows.end()};
  }
};

struct Feed {
  Leaves<Fp32> x{Values{1}};
  Sgd optimizer{x, {}};
  NoScaler scaler;
  std::vector<Rows> seen;

  void run(const Numbers& data, const TrainerOptions& options) {
    Trainer(x.context, optimizer, scaler, options).fit(data, [&](const Rows& rows) {
      if (!x.context.planning()) seen.push_back(rows);
      return mean_loss(x[0]);
    });
  }
};

}  // namespace

TEST_CASE("batches mix shards of one class each as a true shuffle does, however long the epoch") {
  for (const Index size : {Index{10'000}, 10 * EpochOrder::longest_stored, Index{1} << 40}) {
    constexpr int batches = 300;
    const EpochOrder order(size, true, 1, 0, 32, size);
    double classes = 0;
    for (int number = 0; number < batches; ++number) {
      std::set<Index> found;
      for (const Index row : order.rows(number)) found.insert(row * 10 / size);
      classes += static_cast<double>(found.size()) / batches;
    }
    // One batch's count has a deviation of 0.54.
    CHECK(std::abs(classes - 10 * (1 - std::pow(0.9, 32))) <= 4 * 0.54 / std::sqrt(batches));
    CHECK(order.rows(299) == EpochOrder(size, true, 1, 0, 32, size).rows(299));
    CHECK(order.rows(0) != EpochOrder(size, true, 1, 1, 32, size).rows(0));
    CHECK(order.rows(0) != EpochOrder(size, true, 2, 0, 32, size).rows(0));
  }
}

TEST_CASE("an order that is computed and not stored repeats no row") {
  const Index size = EpochOrder::longest_stored + 1;
  const EpochOrder order(size, true, 1, 0, 32, size);
  // Among so many independent draws, about 290 would repeat.
  std::set<Index> rows;
  for (Index i = 0; i < 50'000; ++i) rows.insert(order[size - 1 - i]);
  CHECK(rows.size() == 50'000);
  CHECK(*rows.rbegin() < size);
}

TEST_CASE("grouping by size uses each row once, in batches of alike size that come in no order") {
  Feed feed;
  feed.run({1003}, {.batch = 4, .group_by_size = true});
  std::set<Index> rows;
  Index spread = 0, rises = 0, before = 0;
  for (const Rows& batch : feed.seen) {
    rows.insert(batch.begin(), batch.end());
    if (batch.size() == 4) spread += std::abs(Numbers::size_of(batch[3]) - Numbers::size_of(batch[0]));
    rises += Numbers::size_of(batch[0]) > std::exchange(before, Numbers::size_of(batch[0])) ? 1 : 0;
  }
  CHECK((rows.size() == 1003 && feed.seen.size() == 251 && feed.seen.back().size() == 3));
  CHECK(spread <= 4 * 100);  // Each of the four sorted groups spans the sizes once.
  CHECK(std::abs(rises - 125) < 25);
}

TEST_CASE("any number of readers gives the same batches, and a reader's error arrives at its own step") {
  Feed alone;
  TrainerOptions options{.epochs = 2, .max_steps = 25, .batch = 5, .micro_batch = 2};
  alone.run({73}, options);
  for (const int readers : {1, 5}) {
    options.readers = readers;
    Feed helped, failing;
    helped.run({73}, options);
    CHECK(helped.seen == alone.seen);
    // Planning looks only at the largest rows, and row 0 is the smallest.
    CHECK_THROWS_AS(failing.run({73, 0}, options), std::logic_error);
    const Rows order = shuffled_order(73, 1, 0);
    CHECK(failing.optimizer.updates() == (std::find(order.begin(), order.end(), 0) - order.begin()) / 5);
  }
}

TEST_CASE("readers work ahead of the caller, but only a little") {
  std::atomic<Index> made = 0;
  {
    detail::ReadAhead ahead(1000, 2, [&](Index number) { return ++made, std::make_shared<Index>(number); });
    CHECK(*std::static_pointer_cast<Index>(ahead.next()) == 0);
    while (made < 4) std::this_thread::yield();
  }
  CHECK(made == 4);
}

}  // namespace halfstep::test::order_cases
