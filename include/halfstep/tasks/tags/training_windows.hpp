#pragma once

#include <halfstep/ops/losses.hpp>
#include <halfstep/tasks/batch.hpp>
#include <halfstep/tasks/tags/tag_source.hpp>
#include <halfstep/tasks/tags/tag_windows.hpp>

namespace halfstep::detail::tasks::tag_task {

/// Windows to train on. Only the first token of each word has a target.
class TaggedWindows final : public Inputs {
 public:
  TaggedWindows(const Selection& examples, const TagWindowCutter& cutter, const TagList& list) {
    const auto ignored = static_cast<std::int32_t>(CrossEntropyOptions().ignore_label);
    for (Index row = 0; row < examples.size(); ++row) {
      const Sentence sentence = examples.source_as<TagSource>()[examples[row]];
      const std::vector<std::int32_t> wanted = list.encode(sentence.chunks(), std::ssize(sentence.words));
      for (const TagWindow& window : cutter(sentence)) {
        std::vector<std::int32_t> targets(window.ids.size(), ignored);
        for (Index i = 0; i < std::ssize(window.positions); ++i) {
          if (window.positions[i] >= 0 && wanted[window.first_word + i] >= 0)
            targets[window.positions[i]] = wanted[window.first_word + i];
        }
        if (std::count(targets.begin(), targets.end(), ignored) == std::ssize(targets)) continue;
        windows_.add(window.ids, targets);
        sizes_.push_back(static_cast<std::int32_t>(targets.size()));
        fingerprint.add(window.ids, targets);
      }
    }
    require(!sizes_.empty(), "the training sentences have no words");
  }

  Index size() const override { return std::ssize(sizes_); }
  Index size_of(Index row) const override { return sizes_[row]; }

  Batch fetch(std::span<const Index> rows, std::optional<Index> /*epoch*/) const override {
    Batch batch;
    std::vector<std::int32_t> targets;
    for (const Index row : rows) {
      windows_.read(row, 1, [&](Unpacker& record) { record(batch.ids.emplace_back(), targets); });
      batch.classes.insert(batch.classes.end(), targets.begin(), targets.end());
    }
    return batch;
  }

  Fingerprint fingerprint;

 private:
  RecordSpool windows_;
  std::vector<std::int32_t> sizes_;
};

}  // namespace halfstep::detail::tasks::tag_task
