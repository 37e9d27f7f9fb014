#pragma once

#include <halfstep/tasks/encoder/encoder_setup.hpp>
#include <halfstep/tasks/encoder/text_encoder.hpp>

namespace halfstep::detail::tasks {

/// A job on a pretrained text model, whose head needs no first values of the task's own.
class EncoderJob : public Job {
 public:
  void check_frozen(const ParameterList& parameters) const override { encoder_.check_frozen(parameters); }
  std::optional<Index> layer_number(const std::string& path) const override { return encoder_.layer_number(path); }

  void load(Network& network) override {
    load_text_model(runtime_of(network.context), network.parameters(), encoder_.config, head_, model_folder);
    log(encoder_.describe(network.parameters()));
  }

 protected:
  template <class Options>
  EncoderJob(const EncoderSetup<Options>& setup, HeadKind head)
      : encoder_(setup.name, setup.options.revision, setup.config, Tokenizer::load(setup.folder)), head_(head) {
    model_name = setup.name;
    model_folder = setup.folder;
    log = setup.options.log;
    fp32_layers = setup.options.fp32_layers;
    encoder_.config.wide_layers = fp32_layers;
  }

  /// Takes the tokenizer to train with, adds tokens and adapters, and returns the model's usual recipe.
  Recipe prepare_encoder(const std::vector<std::string>& added_tokens, const Preparation& run) {
    encoder_.take_training_tokenizer(model_folder, run.version);
    Recipe recipe = encoder_.prepare_training(added_tokens, run.options);
    other_file_bytes = encoder_.other_file_bytes();
    return recipe;
  }

  TextEncoder encoder_;

 private:
  HeadKind head_;
};

}  // namespace halfstep::detail::tasks
