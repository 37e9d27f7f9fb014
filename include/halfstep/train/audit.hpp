#pragma once

#include <halfstep/train/audit_report.hpp>
#include <halfstep/train/diagnose.hpp>

namespace halfstep {

struct AuditOptions {
  /// AdamW's, for the updates that are lost.
  double lr = 1e-3;
  /// The loss scale. By default it is what the policy's LossScaler would start with.
  std::optional<double> scale{};
};

namespace detail {

using Sites = std::vector<Inspection::Site>;
using Passes = std::function<void(Scaler&)>;

/// Of `actual` times `unit`. Infinite if that is not finite.
inline double error_between(const std::vector<float>& actual, double unit, const std::vector<float>& exact) {
  if (actual.size() != exact.size() || exact.empty()) return AuditedLayer::none;
  double difference = 0, size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i)
    difference += std::pow(actual[i] * unit - exact[i], 2), size += std::pow(exact[i], 2);
  return !math::is_finite(difference) ? math::infinity<double>() : difference == 0 ? 0 : std::sqrt(difference / size);
}

[[gnu::cold]] inline AuditedLayer compare_site(const Inspection::Site& site, const Inspection::Site& exact,
                                               double scale) {
  AuditedLayer row{site.layer, site.op != nullptr ? site.op : "input",
                   error_between(site.values.sample, 1, exact.values.sample),
                   error_between(site.gradient.sample, 1 / scale, exact.gradient.sample)};
  // By fp32's values, which go on where these have overflowed.
  const auto headroom = [&](double largest) {
    return largest > 0 ? std::log2(site.format->largest()) - std::log2(largest) : row.none;
  };
  row.headroom = headroom(exact.values.largest), row.gradient_headroom = headroom(exact.gradient.largest * scale);
  double real = 0, flushed = 0;
  for (std::size_t i = 0; i < std::min(site.gradient.sample.size(), exact.gradient.sample.size()); ++i) {
    if (exact.gradient.sample[i] != 0) ++real, flushed += site.gradient.sample[i] == 0 ? 1 : 0;
  }
  if (real > 0) row.flushed = flushed / real;
  return row;
}

[[gnu::cold]] inline void advise_on_values(Audit& audit, const Sites& exact, int digits) {
  const auto keep = [&](std::size_t i, const std::string& reason, const char* otherwise) {
    const std::string& layer = audit.layers[i].layer;
    if (std::count(audit.fragile.begin(), audit.fragile.end(), layer) > 0) return;
    if (!layer.empty()) audit.fragile.push_back(layer);
    constexpr std::size_t most_lines = 3;
    if (audit.advice.size() >= most_lines) return;
    audit.advice.push_back(message(exact[i].name(), reason,
                                   layer.empty() ? ": scale the inputs down" : ": keep this layer in fp32", otherwise,
                                   "."));
  };
  double worst = std::ldexp(1, -digits);
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const AuditedLayer& row = audit.layers[i];
    if (!exact[i].values.finite())
      return audit.advice.push_back(exact[i].name() + " is not finite in fp32 either: check the data and the weights.");
    // Values grow in training, so one doubling is too little.
    if (row.headroom < 1)
      keep(i,
           message(" reaches ", exact[i].values.largest,
                   row.headroom < 0 ? ", which overflows" : ", which is close to overflow"),
           ", or use bf16");
    if (math::is_finite(row.error) && row.error > 0.05 && row.error > 10 * worst)
      keep(i, message(" raises the error from ", printed("%.1e", worst), " to ", printed("%.1e", row.error)),
           digits < 11 ? ", or use fp16" : "");
    worst = row.error > worst ? row.error : worst;
  }
}

[[gnu::cold]] inline void advise_on_training(Audit& audit, const Sites& exact, bool stochastic) {
  // What goes wrong in a backward pass spreads to the layers below, so the highest is named.
  for (std::size_t i = exact.size(); i-- > 0;) {
    const AuditedLayer& row = audit.layers[i];
    if (!exact[i].gradient.finite()) {
      audit.advice.push_back("the gradient of " + exact[i].name() +
                             " is not finite in fp32 either; hs::diagnose names its source.");
    } else if (row.gradient_headroom < 0) {
      audit.advice.push_back("the gradient of " + exact[i].name() + " overflows: lower the loss scale, or use bf16.");
    } else if (row.flushed > 0.25 && row.gradient_error > 0.1 && math::is_finite(row.gradient_error)) {
      audit.advice.push_back(message(
          printed("%.0f%%", 100 * row.flushed), " of the gradient of ", exact[i].name(), " underflows to zero: ",
          audit.scale == 1 ? "use a LossScaler<P>" : "raise the loss scale if no other gradient overflows",
          ", or use bf16."));
    } else {
      continue;
    }
    break;
  }
  const auto worst = std::max_element(audit.layers.begin(), audit.layers.end(), [](const auto& a, const auto& b) {
    return std::fmax(a.lost_updates, 0) < std::fmax(b.lost_updates, 0);
  });
  if (worst == audit.layers.end() || !(worst->lost_updates > 0.5)) return;
  audit.advice.push_back(
      message(printed("%.0f%%", 100 * worst->lost_updates), " of the updates of '", worst->layer,
              "' are too small for its weights' type",
              stochastic ? ". Stochastic rounding keeps them on average; if the loss stalls, use float master weights."
                         : ": raise the learning rate."));
}

[[gnu::cold]] inline Audit compare_runs(Audit audit, const Sites& sites, const Sites& exact,
                                        std::map<std::string, std::pair<double, double>> updates, int digits,
                                        bool stochastic) {
  const auto alike = [](const auto& a, const auto& b) { return a.size == b.size && a.name() == b.name(); };
  require(std::equal(sites.begin(), sites.end(), exact.begin(), exact.end(), alike),
          "audit: the model and its fp32 twin run different ops");
  for (std::size_t i = 0; i < sites.size(); ++i) {
    AuditedLayer& row = audit.layers.emplace_back(compare_site(sites[i], exact[i], audit.scale));
    if (const auto [lost, all] = updates[row.layer]; sites[i].has_weights && all > 0) row.lost_updates = lost / all;
  }
  advise_on_values(audit, exact, digits);
  advise_on_training(audit, exact, stochastic);
  if (audit.advice.empty()) audit.advice.push_back("nothing on this batch speaks against " + audit.precision + ".");
  return audit;
}

[[gnu::cold]] inline double starting_scale(Runtime& runtime, const Passes& passes) {
  const DynamicScalerOptions usual;
  const auto attempt = [&](double scale) {
    const Inspection inspection(runtime);
    rehearse(runtime, scale, passes);
    return !inspection.first_bad            ? Trial::finite
           : inspection.first_bad->backward ? Trial::gradients_overflow
                                            : Trial::loss_not_finite;
  };
  return search_scale({1, 1, usual.min_scale, usual.max_scale, 1}, attempt).value_or(1);
}

/// Adds to the counts of lost updates and of all. Adam's first step is the rate, wherever the gradient is not tiny.
template <class P, class D>
void count_updates(const Parameter<P, D>& parameter, double rate, std::pair<double, double>& counts) {
  if (!parameter.has_gradient()) return;
  const auto gradient = parameter.gradient();
  const Index first = 0;
  const auto weights = read_values<double>(*Access::state(parameter));
  {
    for (Index i = 0; i < std::ssize(weights); ++i) {
      if (!(std::abs(gradient[first + i]) > 1e-8)) continue;
      const double moved = weights[i] - std::copysign(rate, gradient[first + i]);
      ++counts.second, counts.first += convert<double>(convert<typename P::master>(moved)) == weights[i] ? 1 : 0;
    }
  }
}

}  // namespace detail

/// Runs one batch through a model and through `twin`, the same model in fp32, which needs no values and gets the
/// model's. `loss(model)` and `loss(twin)` give the batch's loss. Call it between steps; it changes nothing.
template <class D, class Model, class Twin, class MakeLoss>
Audit audit(const Context<D>& context, Model& model, Twin&& twin, const MakeLoss& loss,
            const AuditOptions& options = {}) {
  using namespace detail;
  Runtime& runtime = runtime_of(context);
  Audit result;
  bool scaled = false, stochastic = false;
  int digits = NumberTraits<double>::digits + 1;
  for_each_parameter(model, [&]<class P>(const std::string& path, Parameter<P, D>& parameter) {
    require(!parameter.has_gradient(), "audit: '", path, "' holds a gradient; call it between steps");
    scaled |= narrow_range<P>, stochastic |= P::rounding == Rounding::stochastic;
    if (NumberTraits<typename P::compute>::digits < digits)
      digits = NumberTraits<typename P::compute>::digits, result.precision = precision_name<P>();
  });
  copy_parameters(parameters_of<Use::values>(model), parameters_of<Use::values>(twin), runtime, "audit");

  const Recomputing never(runtime, false);
  const Passes passes = [&](Scaler& scaler) { scaler.backward(loss(model)); };
  result.scale = options.scale ? *options.scale : scaled ? starting_scale(runtime, passes) : 1;
  Sites sites[2];
  std::map<std::string, std::pair<double, double>> updates;
  rehearse(runtime, 1, [&](Scaler& scaler) {
    Inspection inspection(runtime);
    scaler.backward(loss(twin));
    sites[1] = std::move(inspection.sites);
  });
  rehearse(runtime, result.scale, [&](Scaler& scaler) {
    Inspection inspection(runtime);
    passes(scaler);
    sites[0] = std::move(inspection.sites);
    for_each_parameter(model, [&](const std::string& path, const auto& parameter) {
      count_updates(parameter, options.lr, updates[path.substr(0, path.rfind('.'))]);
    });
  });
  return compare_runs(result, sites[0], sites[1], std::move(updates), digits, stochastic);
}

}  // namespace halfstep
