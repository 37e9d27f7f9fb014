#pragma once

#include <halfstep/models/scores.hpp>

#include "../support/job.hpp"
#include "scores.hpp"

namespace classify_images {

/// One run of the program, written once for every precision and device.
template <class P, class D>
class Run {
  using T = typename P::compute;

 public:
  Run(const Flags& flags, const Task& task, Mode mode)
      : flags_(flags), job_(flags, mode), task_(task), model_(task.config) {
    const std::string size = job_.freeze(model_);
    if (task.folder.empty() || mode == Mode::dry) {
      job_.context.initialize(model_);
    } else {
      hs::load_pretrained(job_.context, model_, task.folder);
    }
    if (mode == Mode::dry) return;
    const hs::Index side = task.config.preprocessing.size;
    say(hs::detail::message(flags.from_scratch ? "A new model" : flags.model, ": ", task.config.architecture(), ", ",
                            size, ", ", task.config.labels.size(), " classes, images of ", side, " x ", side));
  }

  hs::MemoryPlan fit(const hs::StopToken& stop) {
    const TrainingSet<T> data(task_, flags_);
    hs::CrossEntropyOptions settings;
    if (flags_.class_weights) {
      std::vector<double> counts(task_.config.labels.size());
      for (const std::int32_t label : task_.train_labels) ++counts[label];
      settings.class_weights = inverse_frequencies(counts);
    }
    const auto loss = [&]<class Q>(const hs::ImageClassifier<Q, D, Fp32>& model,
                                   const typename TrainingSet<T>::Batch& batch) {
      return hs::cross_entropy(model(job_.context.template input<Q>(batch.images)), batch.labels, settings);
    };
    const auto largest_evaluation = [&](hs::Index count) {
      logits(data.batch(std::vector<hs::Index>(std::min(count, std::max(task_.valid.size(), task_.unlabelled.size()))))
                 .images);
    };
    const Recipe recipe{.adam_rate = flags_.from_scratch ? 2e-3 : 5e-4,
                        .epochs = usual_epochs,
                        .last_layers = {hs::detail::plan_of(task_.config).classifier},
                        .readers = readers(),
                        // One image would set BatchNorm's statistics by itself.
                        .drop_last = data.size() > flags_.batch && flags_.batch > 1 && data.size() % flags_.batch == 1,
                        .metrics = task_.valid.size() > 0 ? no_scores().metric_names() : std::vector<std::string>{},
                        .data = task_.train.fingerprint.text(),
                        .validation_data = task_.valid.fingerprint.text(),
                        .model_folder = task_.folder};
    const auto twin = [&] { return hs::ImageClassifier<Fp32, D>(task_.config); };
    return job_.run(model_, data, loss, twin, recipe,
                    {[&] { return evaluate(data); }, largest_evaluation,
                     [&] { replicas.on_first([&] { hs::save_pretrained(model_, flags_.output); }); },
                     std::bind_front(block_number, task_.config)},
                    stop);
  }

  /// Predicts, and returns the run's line of JSON.
  Json finish() const {
    if (task_.unlabelled.size() > 0) score(task_.unlabelled).write(task_, flags_.output);
    Json summary = job_.summary(task_.train.size(), task_.valid.size());
    if (flags_.skip_faulty) summary["skipped_rows"] = task_.train.skipped + task_.valid.skipped;
    return summary;
  }

 private:
  /// A GPU needs thousands of images a second, and a thread decodes a few hundred.
  int readers() const {
    const hs::detail::Group* group = hs::detail::runtime_of(job_.context).group();
    const int threads = flags_.threads > 0 ? flags_.threads
                        : group != nullptr ? group->threads
                                           : hs::detail::available_threads();
    return std::is_same_v<D, hs::Cpu> ? std::max(1, threads / 4) : threads;
  }

  hs::Activation<P, D> logits(const hs::HostTensor<T>& images) const {
    return model_(job_.context.template input<P>(images));
  }

  hs::HostTensor<float> probabilities(const hs::HostTensor<T>& images) const {
    return hs::detail::scores_from(logits(images).template to_host<float>(), hs::Problem::single_label,
                                   hs::precision_name<P>());
  }

  Scores no_scores() const { return Scores(std::ssize(task_.config.labels)); }

  hs::Metrics evaluate(const TrainingSet<T>& data) {
    const bool held_out = task_.valid.size() > 0;
    if (!held_out && !job_.is_mature()) return {};
    Scores scores = score(task_.valid);
    std::vector<std::int32_t> labels = task_.valid_labels;
    const auto mode = job_.context.evaluation();
    for (const std::vector<hs::Index>& rows : job_.sample_of(held_out ? 0 : data.size())) {
      const auto batch = data.batch(rows, 0);
      scores.add(probabilities(batch.images));
      labels.insert(labels.end(), batch.labels.begin(), batch.labels.end());
    }
    job_.review(scores.predictions(), scores.confidences(), labels, task_.config.labels, held_out);
    return held_out ? scores.metrics(labels) : hs::Metrics{};
  }

  Scores score(const ImageSet& images) const {
    const auto mode = job_.context.evaluation();
    const hs::Index size = job_.pass_size();
    const hs::Replicas::Share own = replicas.share(hs::detail::ceil_div(images.size(), size));
    const auto read = [&](hs::Index number) {
      number += own.first;
      std::vector<hs::Image> views;
      for (hs::Index row = number * size; row < std::min(images.size(), (number + 1) * size); ++row)
        views.push_back(task_.config.preprocessing.centre_view(images[row].decode()));
      return task_.config.preprocessing.template normalize<T>(views);
    };
    Scores scores = no_scores();
    scores.gather([&] {
      in_background(own.count, readers(), read,
                    [&](hs::Index /*number*/, const hs::HostTensor<T>& batch) { scores.add(probabilities(batch)); });
    });
    return scores;
  }

  const Flags& flags_;
  Job<P, D> job_;
  const Task& task_;
  hs::ImageClassifier<P, D, Fp32> model_;
};

}  // namespace classify_images
