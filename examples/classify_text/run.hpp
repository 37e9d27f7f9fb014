#pragma once

#include <iomanip>

#include "../support/peak_memory.hpp"
#include "predictions.hpp"
#include "recipe.hpp"

namespace classify_text {

/// One run of the program, written once for every precision and device.
template <class P, class D>
class Run {
 public:
  explicit Run(const Flags& flags)
      : flags_(flags),
        context_({.seed = flags.seed, .threads = flags.threads, .log = say, .inference = flags.train.empty()}),
        task_(read_task(flags)),
        model_(task_.config) {
    hs::freeze(model_, flags.freeze);
    if (flags.from_scratch) {
      context_.initialize(model_);
    } else {
      hs::load_pretrained(context_, model_, task_.folder);
    }
    describe_model();
  }

  /// Returns the run's line of JSON.
  Json execute(const hs::StopToken& stop) {
    hs::Progress progress;
    if (task_.train.size() > 0) {
      progress = train(stop);
    } else {
      say("Predicting on " + context_.description() + ", in " + hs::precision_name<P>());
      progress.metrics = evaluate();
    }
    if (task_.unlabelled.size() > 0) write_predictions(task_, predict(task_.unlabelled), flags_.output);
    return summary(progress);
  }

 private:
  hs::Progress train(const hs::StopToken& stop) {
    hs::TrainerOptions options = trainer_options(flags_, task_);
    // A validation text that overflows must not cost the trained model, so its error waits until that is saved.
    std::exception_ptr failure;
    options.evaluate = [&]() -> hs::Metrics {
      try {
        failure = nullptr;
        return evaluate();
      } catch (const hs::Error& error) {
        say(std::string("The evaluation failed: ") + error.what());
        failure = std::current_exception();
        return {};
      }
    };
    options.stop = stop;
    hs::Optimizer optimizer = make_optimizer(model_, flags_, hs::total_steps(options, task_.train.size()));
    hs::LossScaler<P> scaler;
    const auto loss = [&, settings = loss_options(flags_, task_)](const hs::TextDataset::Batch& batch) {
      return hs::cross_entropy(model_(hs::TokenBatch(context_, batch.ids)), batch.labels, settings);
    };
    hs::Trainer trainer(context_, optimizer, scaler, options);
    hs::Progress progress =
        trainer.fit(task_.train, loss, hs::ProgressBar({.log_seconds = flags_.log_every > 0 ? 0.0 : 10.0}));
    if (flags_.output.empty()) {
      say("The model is not saved; --output names a folder for it.");
    } else {
      hs::save_pretrained(model_, task_.tokenizer, flags_.output);
      say("Saved the model in " + flags_.output);
    }
    if (failure) std::rethrow_exception(failure);
    return progress;
  }

  hs::HostTensor<float> predict(const hs::TextDataset& data) const {
    const auto mode = context_.evaluation();
    hs::HostTensor<float> scores{{data.size(), std::ssize(task_.config.labels)}};
    const hs::Index size = flags_.micro_batch > 0 ? std::min(flags_.micro_batch, flags_.batch) : flags_.batch;
    for (hs::Index first = 0; first < data.size(); first += size) {
      std::vector<hs::Index> rows(std::min(size, data.size() - first));
      std::iota(rows.begin(), rows.end(), first);
      const auto part = hs::probabilities(model_(hs::TokenBatch(context_, data.batch(rows).ids))).values;
      scores.values.insert(scores.values.end(), part.begin(), part.end());
    }
    return scores;
  }

  hs::Metrics evaluate() const {
    if (task_.valid.size() == 0) return {};
    const auto scores = predict(task_.valid);
    const auto& labels = task_.valid.labels();
    hs::Metrics metrics{{"accuracy", hs::accuracy(scores, labels)}};
    if (std::count(labels.begin(), labels.end(), labels[0]) < std::ssize(labels))
      metrics.emplace_back("auc", hs::roc_auc(scores, labels));
    return metrics;
  }

  void describe_model() {
    hs::Index all = 0, frozen = 0;
    hs::for_each_parameter(model_, [&](const std::string& /*path*/, const auto& parameter) {
      all += parameter.shape().elements();
      frozen += parameter.frozen() ? parameter.shape().elements() : 0;
    });
    if (frozen == all) throw hs::Error("--freeze leaves nothing to train");
    const hs::BertConfig& config = task_.config;
    std::cerr << (flags_.from_scratch ? "A new model" : flags_.model) << ": " << config.layers << " layers, "
              << config.width << " wide, " << all << " parameters (" << frozen << " frozen), " << config.labels.size()
              << " classes\n";
  }

  Json summary(const hs::Progress& progress) const {
    const double peak = std::is_same_v<D, hs::Cpu> ? examples::peak_resident_mib()
                                                   : static_cast<double>(context_.memory().reserved_bytes >> 20);
    Json line{{"device", D::name},
              {"precision", hs::precision_name<P>()},
              {"ranks", 1},
              {"train_examples", task_.train.size()},
              {"valid_examples", task_.valid.size()},
              {"steps", progress.steps},
              {"skipped_steps", progress.skipped_steps},
              {"train_loss", progress.steps > 0 ? Json(rounded(progress.epoch_loss, 7)) : Json()},
              {"examples_per_second", progress.steps > 0 ? Json(rounded(progress.examples_per_second(), 4)) : Json()},
              {"peak_mib", std::lround(peak)}};
    for (const auto& [name, value] : progress.metrics) line[name] = value;
    return line;
  }

  const Flags& flags_;
  hs::Context<D> context_;
  Task task_;
  hs::BertClassifier<P, D> model_;
};

}  // namespace classify_text
