#pragma once

#include <halfstep/tasks/averaging.hpp>
#include <halfstep/tasks/embeddings/retrieval.hpp>
#include <halfstep/tasks/embeddings/tokenized_rows.hpp>

#include <unordered_map>

namespace halfstep::detail::tasks::embedding_task {

/// Texts to embed, or anchors that search for their positives.
class EmbeddingSet final : public ScoredSet {
 public:
  /// An anchor searches the texts of at most so many rows, so that time grows with the rows and not with their square.
  static constexpr Index rows_in_pool = 10'000;

  EmbeddingSet(const Selection& selected, const TextSettings& settings, bool normalizes, double scale)
      : rows(selected, selected.ignores_labels ? 1 : selected.source_as<TextRows>().texts_in_row, settings),
        width_(settings.encoder.config.info.width),
        normalizes_(normalizes),
        scale_(scale) {
    examples = selected;
    fingerprint = rows.fingerprint.text();
  }

  Batch largest_batch(Index count) const override { return rows.lengths.largest_batch(count); }

  Index host_bytes(Index /*pass_size*/) const override {
    const Index texts =
        least(examples.size(), examples.ignores_labels ? rows_in_turn : rows_in_pool) * rows.texts_in_row;
    // Embeddings are copied as they are gathered.
    const Index in_turn = texts * (2 * width_ * Index{sizeof(float)} + 128);
    return in_turn + (examples.ignores_labels ? 0 : 64 * examples.size());
  }

  void run_through(const Scorer& model, Index pass_size) override {
    if (!examples.ignores_labels) return score(model, pass_size);
    embed_each(model, pass_size, [](Index /*row*/, std::span<const float> /*embedding*/) {});
  }

  /// Two folds' models have different spaces, so each fold is searched by itself.
  void score(const Scorer& model, Index pass_size) override {
    results_.assign(examples.size(), {});
    worst_.clear();
    std::map<Index, std::vector<Index>> pools;
    for (Index row = 0; row < examples.size(); ++row) {
      std::vector<Index>& pool = pools[folds.empty() ? 0 : folds[row]];
      pool.push_back(row);
      if (std::ssize(pool) == rows_in_pool) search(model, pass_size, std::exchange(pool, {}));
    }
    for (const auto& [fold, pool] : pools) {
      if (!pool.empty()) search(model, pass_size, pool);
    }
  }

  std::vector<std::string> metric_names() const override {
    return {"mrr", "recall_at_1", "recall_at_5", "recall_at_10", "valid_loss"};
  }

  Metrics metrics(std::span<const Index> some) const override {
    const auto mean = [&](const std::function<double(const Retrieval&)>& figure) {
      double sum = 0;
      for (const Index row : some) sum += figure(results_[row]);
      return sum / static_cast<double>(some.size());
    };
    Metrics all{{"mrr", mean([](const Retrieval& own) { return 1.0 / own.rank; })}};
    for (const int k : {1, 5, 10})
      all.emplace_back(message("recall_at_", k), mean([k](const Retrieval& own) { return own.rank <= k ? 1 : 0; }));
    all.emplace_back("valid_loss", mean([](const Retrieval& own) { return own.loss; }));
    return all;
  }

  HtmlReport::Table worst_examples() const override {
    return worst_.table({"anchor", "positive", "nearest text", "rank"});
  }

  std::any predict(const Scorer& model, Index pass_size) override {
    std::vector<std::vector<float>> all;
    embed_each(model, pass_size,
               [&](Index /*row*/, std::span<const float> own) { all.emplace_back(own.begin(), own.end()); });
    return all;
  }

  void write_predictions(const Scorer& model, Index pass_size, const PredictionTarget& target) override {
    const auto fill = [&](PredictionFiles* files) {
      if (examples.ignores_labels) {
        return embed_each(model, pass_size, [&](Index row, std::span<const float> own) {
          if (files) files->add({{"id", id_json(row, text_row(examples[row]).id)}, {"row", row}}, {.embedding = own});
        });
      }
      score(model, pass_size);
      on_all(model.context.replicas(), [&] {
        for (Index row = 0; files && row < examples.size(); ++row) {
          ReportJson line{{"id", id_json(row, text_row(examples[row]).id)},
                          {"rank", results_[row].rank},
                          {"similarity", rounded(results_[row].similarity, 7)}};
          add_group_and_fold(row, line);
          files->add(std::move(line));
        }
      });
    };
    write_on_first<PredictionFiles>(model.context.replicas(), fill, target, examples.size());
  }

  std::string signature() const override {
    Fingerprint all;
    for (Index row = 0; row < examples.size(); ++row) all.add(text_row(examples[row]).id.value_or(""));
    return message(fingerprint, ", and ids with ", all.checksum());
  }

  /// Only a submission needs these, and there is none.
  std::vector<ExampleId> ids(Index /*first*/, Index /*count*/) const override { return {}; }
  AnswerForm answer_form() const override { return {}; }

  TokenizedRows rows;

 private:
  static constexpr Index rows_in_turn = 4096;

  struct TextPlace {
    Index row, text;
  };

  TextRow text_row(Index number) const { return examples.source_as<TextRows>()[number]; }

  /// All ranks share the work, and get all embeddings.
  std::vector<float> embed(const Scorer& model, Index pass_size, const std::vector<TextPlace>& texts) const {
    const ModeScope mode = model.context.evaluation();
    const Replicas::Share own = model.context.replicas().share(ceil_div(std::ssize(texts), pass_size));
    return model.context.replicas().gather([&] {
      std::vector<float> all;
      for (Index first = own.first * pass_size; first < (own.first + own.count) * pass_size; first += pass_size) {
        Batch batch;
        for (const auto& [row, text] : std::span(texts).subspan(first, least(pass_size, std::ssize(texts) - first))) {
          batch.ids.push_back(std::move(rows[row][text].ids));
          batch.keys.push_back({.example = examples[row], .part = text});
        }
        const std::vector<float> some = model.run(batch).embeddings;
        require_finite(some, model, [&] { return text_row(batch.keys[0].example).place + " and on: the embeddings"; });
        all.insert(all.end(), some.begin(), some.end());
      }
      return all;
    });
  }

  void embed_each(const Scorer& model, Index pass_size,
                  const std::function<void(Index row, std::span<const float>)>& take) const {
    ScoringProgress progress(model.context, examples.size());
    for (Index first = 0; first < examples.size(); first += rows_in_turn) {
      std::vector<TextPlace> texts;
      for (Index row = first; row < least(first + rows_in_turn, examples.size()); ++row)
        texts.push_back({.row = row, .text = 0});
      std::vector<float> all = embed(model, pass_size, texts);
      if (normalizes_) normalize_rows(all, std::ssize(texts));
      on_all(model.context.replicas(), [&] {
        for (Index i = 0; i < std::ssize(texts); ++i) take(first + i, std::span(all).subspan(i * width_, width_));
      });
      progress.reach(first + rows_in_turn);
    }
  }

  /// The candidates are the pool's positives and negatives, each text once.
  void search(const Scorer& model, Index pass_size, const std::vector<Index>& pool) {
    std::vector<TextPlace> anchors;
    std::vector<TextPlace> candidates;
    std::unordered_map<std::uint64_t, Index> candidate_of;
    std::unordered_map<std::uint64_t, std::vector<Index>> matches_of_anchor;
    for (const Index row : pool) {
      const std::vector<TokenizedRows::Text> texts = rows[row];
      anchors.push_back({.row = row, .text = 0});
      for (Index text = 1; text < std::ssize(texts); ++text) {
        if (candidate_of.try_emplace(texts[text].identity, std::ssize(candidates)).second)
          candidates.push_back({.row = row, .text = text});
      }
      matches_of_anchor[texts[0].identity].push_back(candidate_of[texts[1].identity]);
    }
    std::vector<float> of_anchors = embed(model, pass_size, anchors);
    std::vector<float> of_candidates = embed(model, pass_size, candidates);
    normalize_rows(of_anchors, std::ssize(anchors));
    normalize_rows(of_candidates, std::ssize(candidates));

    const Replicas& replicas = model.context.replicas();
    const std::vector<Retrieval> results = replicas.gather([&] {
      std::vector<Retrieval> own;
      const Replicas::Share share = replicas.share(std::ssize(pool));
      for (Index i = share.first; i < share.first + share.count; ++i) {
        const std::vector<TokenizedRows::Text> texts = rows[pool[i]];
        own.push_back(retrieve(std::span(of_anchors).subspan(i * width_, width_), of_candidates,
                               candidate_of[texts[1].identity], matches_of_anchor[texts[0].identity], scale_));
      }
      return own;
    });
    for (std::size_t i = 0; i < pool.size(); ++i) note(pool[i], results[i], candidates[results[i].best]);
  }

  void note(Index row, const Retrieval& result, TextPlace nearest) {
    results_[row] = result;
    if (!worst_.would_keep(result.rank - 1)) return;
    worst_.keep(result.rank - 1, [this, row, nearest] {
      const TextRow own = text_row(examples[row]);
      return WorstExamples::Cells{message(own.place, ": ", excerpt(own.texts[0])), excerpt(own.texts[1]),
                                  excerpt(text_row(examples[nearest.row]).texts[nearest.text]),
                                  message(results_[row].rank)};
    });
  }

  Index width_;
  bool normalizes_;
  double scale_;
  std::vector<Retrieval> results_;
  WorstExamples worst_;
};

}  // namespace halfstep::detail::tasks::embedding_task
