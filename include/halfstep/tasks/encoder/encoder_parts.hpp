#pragma once

#include <halfstep/autograd/parameter_values.hpp>
#include <halfstep/models/text/pretrained.hpp>
#include <halfstep/ops/losses.hpp>
#include <halfstep/ops/token_batch.hpp>
#include <halfstep/tasks/any_linear.hpp>
#include <halfstep/tasks/network.hpp>

// What the networks of all tasks on text share.
namespace halfstep::detail::tasks {

/// What a network is made from, beside its config.
struct EncoderSettings {
  Index lora = 0;  ///< The adapters' rank.
  CrossEntropyOptions loss{};
  std::any of_task{};  ///< Whatever else its task's parts need.
};

/// A job gives one with an AnyTextConfig.
template <class Config>
struct EncoderSpec : EncoderSettings {
  Config config;
};

/// Where the encoder's numbered layers may lie.
inline std::vector<std::string> layer_lists(const TextModelInfo& info) {
  std::vector<std::string> lists{join_path(info.prefix, info.layers_path), info.layers_path};
  if (!info.answerer_prefix.empty()) lists.push_back(join_path(info.answerer_prefix, info.layers_path));
  return lists;
}

/// Freezes all but the head, and gives each Linear in the encoder's layers an adapter.
inline void adapt_encoder(const ParameterList& parameters, const std::vector<AnyLinear>& linears,
                          const TextModelInfo& info, Index rank) {
  std::vector<std::string> head = info.head_layers;
  head.insert(head.end(), {info.classifier, info.span_layer, info.tag_layer, answer_type_layer});
  for (const NamedParameter& parameter : parameters) {
    if (!lies_in(parameter.path, head)) set_frozen(*parameter.state, true);
  }
  const std::vector<std::string> lists = layer_lists(info);
  bool found = false;
  for (const AnyLinear& linear : linears) {
    if (!lies_in(linear.path(), lists)) continue;
    linear.add_adapter(rank, 2 * static_cast<double>(rank));
    found = true;
  }
  require(found, "--lora: the model has no Linear in '", lists[0], "'");
}

inline void save_and_merge(const AnyContext& context, const ParameterList& parameters,
                           const std::vector<AnyLinear>& linears, const AdapterFolder& folder) {
  std::vector<LinearLayer> layers;
  layers.reserve(linears.size());
  for (const AnyLinear& linear : linears) layers.push_back(linear.describe());
  context.replicas().on_first([&] { write_adapter(parameters, layers, folder.card, folder.path); });
  for (const AnyLinear& linear : linears) linear.merge_adapter();
}

template <class Config>
struct EncoderParts {
  using Spec = EncoderSpec<Config>;

  template <class Model>
  static void adapt(Model& model, const Spec& spec) {
    if (spec.lora != 0) adapt_encoder(parameters_of(model), linears_of(model), spec.config.describe(), spec.lora);
  }

  template <class Model>
  static void save_and_merge_adapters(const AnyContext& context, Model& model, const AdapterFolder& folder) {
    save_and_merge(context, parameters_of(model), linears_of(model), folder);
  }
};

/// A task's networks in one policy, for each of some architectures.
template <template <class> class Parts, class P, class Wide, class D, class... Configs>
class EncoderNetworks {
 public:
  static NetworkFactory factory(const Context<D>& context) { return network_factory<P, Wide>(context, &make); }

 private:
  static std::unique_ptr<Network> make(const AnyContext& context, const std::any& any_spec, bool dry) {
    const auto& spec = std::any_cast<const EncoderSpec<AnyTextConfig>&>(any_spec);
    std::unique_ptr<Network> network;
    (make_if<Configs>(network, context, spec, dry), ...);
    require(network != nullptr, "this task does not have the architecture '", spec.config.info.model_type, "'");
    return network;
  }

  template <class Config>
  static void make_if(std::unique_ptr<Network>& network, const AnyContext& context,
                      const EncoderSpec<AnyTextConfig>& spec, bool dry) {
    if (spec.config.format != &text_format<Config>) return;
    const EncoderSpec<Config> typed{spec, typed_config<Config>(spec.config)};
    network = new_network<TypedNetwork<Parts<Config>, P, Wide, D>>(network_context<D>(context, dry), typed);
  }
};

}  // namespace halfstep::detail::tasks
