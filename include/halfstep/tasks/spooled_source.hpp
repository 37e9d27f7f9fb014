#pragma once

#include <halfstep/tasks/examples.hpp>
#include <halfstep/tasks/fingerprint.hpp>
#include <halfstep/tasks/identity.hpp>
#include <halfstep/tasks/record_spool.hpp>

namespace halfstep::detail::tasks {

/// Examples that are read once, and then wait in a spool. An Example has `fields` for a Packer, a `place` and a
/// `split_group`, and says its `identity()`.
template <class Example>
class SpooledSource : public ExampleSource {
 public:
  Index size() const override { return examples_.size(); }

  Example operator[](Index number) const {
    Example example;
    examples_.read(number, 1, [&](Unpacker& record) { record(example); });
    return example;
  }

  void for_each_identity(const Selection& examples, const std::function<void(std::uint64_t)>& take) const override {
    for (Index i = 0; i < examples.size(); ++i) take((*this)[examples[i]].identity());
  }

  std::vector<SplitKey> split_keys(const Selection& examples) const override {
    std::vector<SplitKey> keys;
    keys.reserve(examples.size());
    for (Index i = 0; i < examples.size(); ++i) {
      const Example example = (*this)[examples[i]];
      keys.push_back(usual_key(example));
      if (splits_by_column) keys.back().group = split_group_of(example.split_group, split_by_, example.place);
    }
    return keys;
  }

 protected:
  SpooledSource(bool has_labels, std::string split_by) : split_by_(std::move(split_by)) {
    labelled = has_labels;
    splits_by_column = !split_by_.empty();
  }

  virtual SplitKey usual_key(const Example& example) const = 0;

  void add(const Example& example) { examples_.add(example); }

 private:
  std::string split_by_;
  RecordSpool examples_;
};

}  // namespace halfstep::detail::tasks
