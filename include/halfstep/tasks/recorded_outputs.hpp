#pragma once

#include <halfstep/tasks/averaging.hpp>
#include <halfstep/tasks/job.hpp>
#include <halfstep/tasks/record_spool.hpp>

namespace halfstep::detail::tasks {

/// What the folds' models have given for some examples. It waits in a spool, so only one model is loaded at a time.
class RecordedOutputs {
 public:
  /// All ranks call it, and all get the outputs. `scale` is the model's `output_scale`.
  void record(ScoredSet& set, const Scorer& model, const TargetScale& scale, Index pass_size) {
    RecordSpool own;
    set.run_through(Recorder(model, scale, own), pass_size);
    const Replicas& replicas = model.context.replicas();
    constexpr std::size_t bytes_in_turn = std::size_t{1} << 20;
    for (Index sent = 0; replicas.any(sent < own.size());) {
      const std::vector<char> all = replicas.gather([&] {
        Packer packer;
        while (sent < own.size() && packer.bytes.size() < bytes_in_turn) packer(read(own, sent++));
        return std::vector(packer.bytes.begin(), packer.bytes.end());
      });
      on_all(replicas, [&] {
        for (Unpacker next({all.data(), all.size()}); !next.is_empty();) {
          Item item{};
          next(item);
          places_.emplace_back(item.key, items_.size());
          items_.add(item);
        }
      });
    }
    std::sort(places_.begin(), places_.end());
  }

  /// Gives the mean of what has been recorded for each item, in the units that `scale` turns into the targets'.
  class Player final : public Scorer {
   public:
    Player(const RecordedOutputs& record, const Scorer& model, const TargetScale& scale)
        : Scorer(model.context, model.precision), record_(record), from_targets_(scale.inverse()) {}

    Outputs run(const Batch& batch) const override {
      Outputs all;
      for (std::size_t i = 0; i < batch.keys.size(); ++i) {
        std::vector<Outputs> members = record_.find(batch.keys[i]);
        const Index rows = members[0].per_token ? std::ssize(batch.ids[i]) : 1;
        const Index width = std::ssize(members[0].logits) / rows;
        const Outputs mean = average_outputs(std::move(members), width);
        for (const auto part : parts) (all.*part).insert((all.*part).end(), (mean.*part).begin(), (mean.*part).end());
      }
      all.logits = from_targets_(std::move(all.logits));
      return all;
    }

   private:
    const RecordedOutputs& record_;
    TargetScale from_targets_;
  };

 private:
  static constexpr std::vector<float> Outputs::*parts[] = {&Outputs::logits, &Outputs::types, &Outputs::embeddings};

  struct Item {
    ItemKey key;
    Outputs outputs;

    static void fields(auto& archive, auto& self) {
      auto& own = self.outputs;
      archive(self.key, own.logits, own.types, own.embeddings, own.per_token, own.averaging);
    }
  };

  class Recorder final : public Scorer {
   public:
    Recorder(const Scorer& model, const TargetScale& scale, RecordSpool& items)
        : Scorer(model.context, model.precision), model_(model), scale_(scale), items_(items) {}

    Outputs run(const Batch& batch) const override {
      Outputs all = model_.run(batch);
      const std::vector<float> logits = scale_(all.logits);
      const std::size_t count = batch.keys.size();
      const auto rows_of = [&](std::size_t i) { return all.per_token ? batch.ids[i].size() : 1; };
      std::size_t rows = 0;
      for (std::size_t i = 0; i < count; ++i) rows += rows_of(i);
      for (std::size_t i = 0, row = 0; i < count; row += rows_of(i++)) {
        items_.add(Item{.key = batch.keys[i],
                        .outputs = {.logits = some_rows(logits, rows, row, rows_of(i)),
                                    .types = some_rows(all.types, count, i, 1),
                                    .embeddings = some_rows(all.embeddings, count, i, 1),
                                    .per_token = all.per_token,
                                    .averaging = all.averaging}});
      }
      return all;
    }

   private:
    static std::vector<float> some_rows(std::span<const float> table, std::size_t rows, std::size_t first,
                                        std::size_t count) {
      const std::span own = table.subspan(first * (table.size() / rows), count * (table.size() / rows));
      return {own.begin(), own.end()};
    }

    const Scorer& model_;
    const TargetScale& scale_;
    RecordSpool& items_;
  };

  static Item read(const RecordSpool& items, Index number) {
    Item item{};
    items.read(number, 1, [&](Unpacker& record) { record(item); });
    return item;
  }

  std::vector<Outputs> find(const ItemKey& key) const {
    std::vector<Outputs> members;
    auto place = std::lower_bound(places_.begin(), places_.end(), std::pair(key, Index{0}));
    for (; place != places_.end() && place->first == key; ++place)
      members.push_back(read(items_, place->second).outputs);
    require(!members.empty(), "no fold has scored example ", key.example);
    return members;
  }

  RecordSpool items_;
  std::vector<std::pair<ItemKey, Index>> places_;
};

}  // namespace halfstep::detail::tasks
