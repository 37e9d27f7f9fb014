#pragma once

#include <halfstep/numeric/config.hpp>
#include <halfstep/tasks/split_key.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace halfstep {

/// For `split`.
struct SplitOptions {
  std::uint64_t seed = 1;
};

namespace detail::tasks {

/// The rows of each side, in the order in which they are used.
struct Partition {
  std::vector<Index> train, valid;
};

struct Selection;

/// What a task has read. Each task derives its own.
class ExampleSource {
 public:
  virtual ~ExampleSource() = default;

  virtual Index size() const = 0;
  virtual std::vector<SplitKey> split_keys(const Selection& examples) const = 0;
  /// Gives a number for each example in turn, which its copies share.
  virtual void for_each_identity(const Selection& examples, const std::function<void(std::uint64_t)>& take) const = 0;
  /// How the first recipe held examples out. A checkpoint of such a run must find the same ones again.
  virtual Partition first_recipe_partition(double /*share*/, std::uint64_t /*seed*/) const {
    fail("the checkpoint is that of another task");
  }

  /// The files and folders that were read, which no run may replace.
  std::vector<std::filesystem::path> inputs;
  /// Those of its tables that were not taken for the ids, although a sample submission might mean one of them.
  std::vector<std::string> other_columns;
  bool labelled = false;
  Index skipped = 0;
  /// Whether a column of the user's decides what is held out together, so that copies may be parted.
  bool splits_by_column = false;
};

/// Some of a source's examples.
struct Selection {
  struct Split {
    double share;
    std::uint64_t seed;
    bool held_out;  ///< Which side this is.
  };

  std::shared_ptr<const ExampleSource> source{};
  /// All of them if null.
  std::shared_ptr<const std::vector<Index>> rows{};
  /// How the whole source was divided, if this is one of the two sides.
  std::optional<Split> split{};
  /// For predicting: each example then gets its prediction, whatever its label.
  bool ignores_labels = false;
  /// If this is what one fold trains on: all that are cross-validated. Every fold's head must suit them.
  std::shared_ptr<const Selection> whole{};

  Index size() const { return rows ? std::ssize(*rows) : source ? source->size() : 0; }
  /// The number in the source.
  Index operator[](Index row) const { return rows ? (*rows)[row] : row; }

  /// Whether the two are the sides of one split.
  bool complements(const Selection& other) const {
    return source == other.source && split && other.split && split->share == other.split->share &&
           split->seed == other.split->seed && split->held_out != other.split->held_out;
  }

  /// Other rows of the same source.
  Selection with(std::vector<Index> others) const {
    return {.source = source, .rows = std::make_shared<const std::vector<Index>>(std::move(others)), .whole = whole};
  }

  template <class Source>
  const Source& source_as() const {
    return static_cast<const Source&>(*source);
  }
};

/// The examples to train on, and those to validate on.
HALFSTEP_TASKS_INLINE std::pair<Selection, Selection> hold_out(const Selection& all, double share, std::uint64_t seed);

}  // namespace detail::tasks

/// What a task's `read` gives. Large data stays on disk, and copies share it.
template <class Task>
class Examples {
 public:
  /// None.
  Examples() = default;

  Index size() const { return state_.size(); }

 private:
  friend detail::Access;
  explicit Examples(detail::tasks::Selection selection) : state_(std::move(selection)) {}

  detail::tasks::Selection state_;
};

/// The examples of one run. Any part may be empty.
template <class Task>
struct TaskData {
  Examples<Task> train{};
  Examples<Task> valid{};
  Examples<Task> unlabelled{};
};

/// Holds out a share of the examples, and returns the rest and that share. Each class is divided in that proportion and
/// keeps an example to train on. Copies of an example, and the questions on one passage, stay on one side.
///
/// With several labels, an example counts under its rarest one. The split takes 16 bytes for each example while it is
/// made, and 8 afterwards.
template <class Task>
std::pair<Examples<Task>, Examples<Task>> split(const Examples<Task>& examples, double share,
                                                const SplitOptions& options = {}) {
  const auto [train, valid] = detail::tasks::hold_out(detail::Access::state(examples), share, options.seed);
  return {detail::Access::make<Examples<Task>>(train), detail::Access::make<Examples<Task>>(valid)};
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/examples.ipp>
#endif
