#pragma once

#include <chrono>

#include "../support/fingerprint.hpp"
#include "../support/job.hpp"
#include "evaluation.hpp"
#include "predictions.hpp"

namespace answer_questions {

inline std::string fingerprint_of(const WindowSet& set) {
  Fingerprint print;
  for (const Window& window : set.windows)
    print.add(window.ids, window.start, window.end, static_cast<int>(window.type));
  return print.text();
}

/// One run of the program, written once for every precision and device.
template <class P, class D>
class Run {
 public:
  Run(const Flags& flags, const Task& task, Mode mode)
      : flags_(flags), job_(flags, mode), task_(task), model_(task_.config) {
    const std::string size = prepare(job_, model_, flags);
    if (mode == Mode::dry) {
      job_.context.initialize(model_);
      return;
    }
    hs::load_pretrained(job_.context, model_, task_.folder);
    say(flags.model + ": " + size);
  }

  hs::MemoryPlan fit(const hs::StopToken& stop) {
    const auto loss = [&](const auto& model, const WindowSet::Batch& batch) {
      const auto [span, type] = model(hs::TokenBatch(job_.context, batch.ids, batch.type_ids));
      const hs::Loss<D> positions = hs::position_cross_entropy(span, batch.positions);
      // The start, the end and the type count alike.
      return type ? positions * (2.0 / 3) + hs::cross_entropy(*type, batch.types) * (1.0 / 3) : positions;
    };
    std::vector<std::string> last_layers{hs::detail::span_layer};
    if (task_.natural()) last_layers.emplace_back(hs::detail::answer_type_layer);
    const auto save = [&] { save_text_model(model_, task_.tokenizer, flags_); };
    const auto largest_evaluation = [&](hs::Index count) {
      for (const WindowSet* windows : {&task_.valid.windows, &task_.unlabelled.windows}) {
        const WindowSet::Batch batch = windows->batch(hs::largest_rows(*windows, count));
        if (windows->size() > 0) model_(hs::TokenBatch(job_.context, batch.ids, batch.type_ids));
      }
    };
    Recipe recipe = text_recipe(flags_, task_.config, last_layers);
    if (!task_.valid.questions.empty()) recipe.metrics = metric_names(task_.natural());
    recipe.data = fingerprint_of(task_.train), recipe.validation_data = fingerprint_of(task_.valid.windows);
    recipe.model_folder = task_.folder;
    const auto twin = [&] { return twin_of<hs::BertAnswerer<Fp32, D>>(job_, task_.config, flags_); };
    return job_.run(model_, task_.train, loss, twin, recipe,
                    {[&] { return evaluate(); }, largest_evaluation, save, std::bind_front(layer_number, task_.config)},
                    stop);
  }

  /// Predicts, and returns the run's line of JSON.
  Json finish() const {
    if (!flags_.predict.empty()) write_predictions(task_.unlabelled, answer(task_.unlabelled), flags_.output);
    Json summary = job_.summary(task_.train_questions, std::ssize(task_.valid.questions));
    summary["train_windows"] = task_.train.size();
    return summary;
  }

 private:
  hs::Metrics evaluate() const {
    if (task_.valid.questions.empty()) return {};
    return (task_.natural() ? natural_metrics : squad_metrics)(task_.valid, answer(task_.valid));
  }

  std::vector<Answer> answer(const QuestionSet& set) const {
    return replicas.gather([&] { return answer(set, replicas.share(std::ssize(set.questions))); });
  }

  std::vector<Answer> answer(const QuestionSet& set, hs::Replicas::Share share) const {
    const auto mode = job_.context.evaluation();
    std::vector<Answer> answers(share.count);
    const auto first_window = [&](hs::Index question) {
      return std::partition_point(set.owners.begin(), set.owners.end(),
                                  [=](hs::Index owner) { return owner < question; }) -
             set.owners.begin();
    };
    const hs::Index start = first_window(share.first), end = first_window(share.first + share.count);
    auto last_line = std::chrono::steady_clock::now();
    for (hs::Index first = start; first < end; first += job_.pass_size()) {
      if (const auto now = std::chrono::steady_clock::now(); now - last_line > std::chrono::seconds(30)) {
        say(message("read ", first - start, "/", end - start, " windows"));
        last_line = now;
      }
      std::vector<hs::Index> rows(std::min(job_.pass_size(), end - first));
      std::iota(rows.begin(), rows.end(), first);
      const WindowSet::Batch batch = set.windows.batch(rows);
      const auto logits = model_(hs::TokenBatch(job_.context, batch.ids, batch.type_ids));
      const std::vector<float> spans = logits.span.template to_vector<float>();
      const std::vector<float> types = logits.type ? logits.type->template to_vector<float>() : std::vector<float>{};
      const std::size_t type_count = types.size() / rows.size();
      const float* own = spans.data();
      for (const hs::Index row : rows) {
        const Window& window = set.windows.windows[row];
        const Question& question = set.questions[set.owners[row]];
        const auto own_types = std::span(types).subspan((row - first) * type_count, type_count);
        const float* next = own + 2 * window.ids.size();
        if (!std::isfinite(std::accumulate(own, next, std::accumulate(own_types.begin(), own_types.end(), 0.0)))) {
          throw hs::Error(question.name() + ": the logits are not finite in " + hs::precision_name<P>() +
                          ": a weight is NaN, or an activation overflowed");
        }
        answers[set.owners[row] - share.first].consider(window, *question.passage, std::exchange(own, next), own_types,
                                                        flags_.max_answer_length);
      }
    }
    return answers;
  }

  const Flags& flags_;
  Job<P, D> job_;
  const Task& task_;
  hs::BertAnswerer<P, D, Fp32> model_;
};

}  // namespace answer_questions
