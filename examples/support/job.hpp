#pragma once

#include <exception>
#include <functional>

#include "peak_memory.hpp"
#include "recipe.hpp"

namespace examples {

/// A dry run only plans, and loads no weights.
enum class Mode { real, dry };

/// The part of a run that is the same whatever the model predicts.
template <class P, class D>
class Job {
 public:
  Job(const SharedFlags& flags, Mode mode)
      : context({.seed = flags.seed,
                 .threads = flags.threads,
                 .log = say,
                 .inference = flags.train.empty(),
                 .dry_run = mode == Mode::dry}),
        flags_(flags),
        pass_size_(flags.micro_batch > 0 ? std::min(flags.micro_batch, flags.batch) : flags.batch) {}

  /// Examples per forward pass of an evaluation.
  hs::Index pass_size() const { return pass_size_; }

  /// Applies --lora and --freeze, and returns the model's size in words. Before the weights are loaded, so
  /// that frozen ones never get a master copy.
  template <class Model>
  std::string prepare(Model& model) const {
    if (flags_.lora > 0) {
      const std::string layers = hs::detail::family_of(model.config()).names.layers;
      hs::freeze(model.encoder, {"*embedding*", layers});
      hs::add_lora(model.encoder,
                   {.match = {layers}, .rank = flags_.lora, .alpha = 2 * static_cast<double>(flags_.lora)});
    }
    hs::freeze(model, flags_.freeze);

    hs::Index all = 0, frozen = 0;
    hs::for_each_parameter(model, [&](const std::string& path, const auto& parameter) {
      if (parameter.frozen() && !flags_.added_tokens.empty() && hs::detail::is_word_table(path, model.config())) {
        throw hs::Error("--freeze covers " + path + ", so the tokens of --add-tokens could not be learnt");
      }
      all += parameter.shape().elements();
      frozen += parameter.frozen() ? parameter.shape().elements() : 0;
    });
    if (frozen == all) throw hs::Error("--freeze leaves nothing to train");
    return hs::detail::message(model.config().layers, " layers, ", model.config().width, " wide, ", all,
                               " parameters (", frozen, " frozen)");
  }

  /// Adapters are saved by themselves, and then merged.
  template <class Model>
  void save(Model& model, const hs::Tokenizer& tokenizer) const {
    if (flags_.lora > 0) hs::save_adapter(model, flags_.model, std::filesystem::path(flags_.output) / "adapter");
    hs::merge_lora(model);
    hs::save_pretrained(model, tokenizer, flags_.output);
  }

  struct Hooks {
    std::vector<std::string> last_layers;
    std::function<hs::Metrics()> evaluate;
    /// Runs the model on so many of the longest texts to evaluate, and on those to predict.
    std::function<void(hs::Index count)> largest_evaluation;
    std::function<void()> save;
    bool streams = false;  ///< Batches come from the disk.
  };

  /// Trains and saves, or without --train only evaluates. A dry run only returns the plan.
  template <class Model, class Data, class MakeLoss>
  hs::MemoryPlan run(Model& model, const Data& data, const MakeLoss& loss, const Hooks& hooks,
                     const hs::StopToken& stop) {
    if (flags_.train.empty()) {
      say("Predicting on " + context.description() + ", in " + hs::precision_name<P>());
      progress_.metrics = hooks.evaluate();
      return {};
    }
    hs::TrainerOptions options = trainer_options(flags_, model.config());
    // A validation text that overflows must not cost the trained model, so its error waits until that is saved.
    std::exception_ptr failure;
    options.evaluate = [&]() -> hs::Metrics {
      try {
        failure = nullptr;
        return hooks.evaluate();
      } catch (const hs::Error& error) {
        say(std::string("The evaluation failed: ") + error.what());
        failure = std::current_exception();
        return {};
      }
    };
    options.stop = stop;
    options.readers = !hooks.streams ? 0 : std::is_same_v<D, hs::Cpu> ? 1 : 4;
    options.plan_evaluation = hooks.largest_evaluation;
    hs::Optimizer optimizer = make_optimizer(model, hooks.last_layers, flags_, hs::total_steps(options, data.size()));
    hs::LossScaler<P> scaler;
    hs::Trainer trainer(context, optimizer, scaler, options);
    if (context.options().dry_run) return trainer.plan(data, loss);

    progress_ = trainer.fit(data, loss, hs::ProgressBar({.log_seconds = flags_.log_every > 0 ? 0.0 : 10.0}),
                            FollowPlan{pass_size_});
    if (!flags_.output.empty()) hooks.save();
    say(flags_.output.empty() ? "The model is not saved; --output names a folder for it."
                              : "Saved the model in " + flags_.output);
    if (failure) std::rethrow_exception(failure);
    return progress_.plan;
  }

  /// The run's line of JSON.
  Json summary(hs::Index train_examples, hs::Index valid_examples) const {
    const bool trained = progress_.steps > 0;
    Json line{{"device", D::name},
              {"precision", hs::precision_name<P>()},
              {"ranks", 1},
              {"train_examples", train_examples},
              {"valid_examples", valid_examples},
              {"steps", progress_.steps},
              {"skipped_steps", progress_.skipped_steps},
              {"train_loss", trained ? Json(rounded(progress_.epoch_loss, 7)) : Json()},
              {"examples_per_second", trained ? Json(rounded(progress_.examples_per_second(), 4)) : Json()},
              {"peak_mib", peak_mib()}};
    if (trained) {
      // Reading the data may have taken more than training does.
      line["planned_mib"] = std::max(hs::detail::in_mib(progress_.plan.total()), peak_from_data_);
      line["micro_batch"] = progress_.plan.micro_batch;
      line["recompute"] = progress_.plan.recompute;
      line["input_wait"] = rounded(progress_.waiting_seconds / progress_.seconds, 2);
    }
    for (const auto& [name, value] : progress_.metrics) line[name] = value;
    return line;
  }

  const hs::Context<D> context;

 private:
  struct FollowPlan {
    hs::Index& pass_size;
    void on_report(const hs::Progress& progress) const { pass_size = progress.plan.micro_batch; }
  };

  hs::Index peak_mib() const {
    return std::is_same_v<D, hs::Cpu> ? std::lround(peak_resident_mib()) : context.memory().reserved_bytes >> 20;
  }

  const SharedFlags& flags_;
  hs::Index pass_size_, peak_from_data_ = peak_mib();
  hs::Progress progress_;
};

}  // namespace examples
