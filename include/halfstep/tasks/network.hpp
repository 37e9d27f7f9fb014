#pragma once

#include <halfstep/autograd/activation.hpp>
#include <halfstep/autograd/loss.hpp>
#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/io/adapter.hpp>
#include <halfstep/tasks/batch.hpp>

#include <any>
#include <filesystem>
#include <functional>
#include <memory>

// The only part of a task that is compiled for each policy and device.
namespace halfstep::detail::tasks {

/// Of an output folder.
inline constexpr const char* adapter_subfolder = "adapter";

struct AdapterFolder {
  std::filesystem::path path;
  AdapterCard card;
};

/// Whatever gives a model's outputs: the model, or a record of several.
class Scorer {
 public:
  Scorer(AnyContext own_context, std::string own_precision)
      : context(std::move(own_context)), precision(std::move(own_precision)) {}
  virtual ~Scorer() = default;

  virtual Outputs run(const Batch& batch) const = 0;

  const AnyContext context;
  const std::string precision;
};

/// A model with its loss, without their types.
class Network : public Scorer {
 public:
  using Scorer::Scorer;

  virtual ParameterList parameters() = 0;
  virtual AnyLoss loss(const Batch& batch) const = 0;
  /// The same model in its second policy and without values, for an audit.
  virtual std::unique_ptr<Network> twin() const = 0;
  /// Writes the adapters by themselves on the first rank, and then adds them to the weights.
  virtual void save_and_merge_adapters(const AdapterFolder& folder) = 0;
};

/// For `Outputs`. While the memory is planned there are no values to read.
template <class P, class D>
std::vector<float> on_host(const Activation<P, D>& values) {
  return values.context().planning() ? std::vector<float>{} : values.template to_vector<float>();
}

/// Makes a task's networks in one policy, on one context.
struct NetworkFactory {
  AnyContext context;
  std::string device;
  std::string precision;
  std::string second_precision;
  bool on_gpu;
  /// From a Job's `network_spec`. A dry one has a context of its own, in which tensors have only shapes.
  std::unique_ptr<Network> (*make)(const AnyContext& context, const std::any& spec, bool dry);
  /// A context on the same device, in which nothing has run yet.
  AnyContext (*new_context)(const ContextOptions& options);
};

template <class D>
AnyContext new_context(const ContextOptions& options) {
  return Context<D>(options);
}

template <class P, class Wide, class D>
NetworkFactory network_factory(const Context<D>& context, decltype(NetworkFactory::make) make) {
  return {.context = context,
          .device = D::name,
          .precision = precision_name<P>(),
          .second_precision = precision_name<Wide>(),
          .on_gpu = is_gpu<D>,
          .make = make,
          .new_context = &new_context<D>};
}

template <class D>
Context<D> network_context(const AnyContext& context, bool dry) {
  ContextOptions options = context.options();
  options.dry_run = true;
  return dry ? Context<D>(options) : Access::make<Context<D>>(runtime_of(context));
}

/// std::make_unique would instantiate a unique_ptr for each type of network, which is a tenth of a program's templates.
template <class Typed, class D, class Spec>
std::unique_ptr<Network> new_network(const Context<D>& context, const Spec& spec) {
  return std::unique_ptr<Network>(new Typed(context, spec));
}

/// `Parts` has a task's `Spec`, its `Model`, and the functions `loss` and `outputs`. If the spec has a `lora`, it also
/// has `adapt` and `save_and_merge_adapters`.
template <class Parts, class P, class Wide, class D>
class TypedNetwork final : public Network {
 public:
  TypedNetwork(const Context<D>& own_context, const typename Parts::Spec& spec)
      : Network(own_context, precision_name<P>()), context_(own_context), spec_(spec), model_(spec.config) {
    if constexpr (has_adapters) Parts::adapt(model_, spec_);
  }

  static NetworkFactory factory(const Context<D>& context) { return network_factory<P, Wide>(context, &make); }

  ParameterList parameters() override { return parameters_of(model_); }
  AnyLoss loss(const Batch& batch) const override { return Parts::loss(context_, model_, spec_, batch); }
  Outputs run(const Batch& batch) const override { return Parts::outputs(context_, model_, spec_, batch); }

  std::unique_ptr<Network> twin() const override {
    typename Parts::Spec spec = spec_;
    // A model may have settled what the config left to its policy, and its twin must run the same ops.
    if constexpr (requires { spec.config = model_.config(); }) spec.config = model_.config();
    return new_network<TypedNetwork<Parts, Wide, Wide, D>>(context_, spec);
  }

  void save_and_merge_adapters([[maybe_unused]] const AdapterFolder& folder) override {
    if constexpr (has_adapters) Parts::save_and_merge_adapters(context_, model_, folder);
  }

 private:
  static constexpr bool has_adapters = requires(typename Parts::Spec spec) { spec.lora; };

  static std::unique_ptr<Network> make(const AnyContext& context, const std::any& spec, bool dry) {
    return new_network<TypedNetwork>(network_context<D>(context, dry),
                                     std::any_cast<const typename Parts::Spec&>(spec));
  }

  Context<D> context_;
  typename Parts::Spec spec_;
  typename Parts::template Model<P, D, Wide> model_;
};

}  // namespace halfstep::detail::tasks
