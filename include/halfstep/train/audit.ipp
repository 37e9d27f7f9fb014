#pragma once

#include <halfstep/optim/loss_scaler.hpp>
#include <halfstep/optim/scale_search.hpp>
#include <halfstep/train/audit.hpp>
#include <halfstep/train/inspection.hpp>

#include <algorithm>
#include <cmath>

namespace halfstep::detail {

using Sites = std::vector<Inspection::Site>;
using Passes = std::function<void(ScalerState&)>;

/// Of `actual` times `unit`. Infinite if that is not finite.
HALFSTEP_CORE_INLINE double error_between(const std::vector<float>& actual, double unit,
                                          const std::vector<float>& exact) {
  if (actual.size() != exact.size() || exact.empty()) return AuditedLayer::none;
  double difference = 0, size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    difference += std::pow(actual[i] * unit - exact[i], 2);
    size += std::pow(exact[i], 2);
  }
  return !math::is_finite(difference) ? math::infinity<double>() : difference == 0 ? 0 : std::sqrt(difference / size);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE AuditedLayer compare_site(const Inspection::Site& site,
                                                             const Inspection::Site& exact, double scale) {
  AuditedLayer row{site.layer, site.op != nullptr ? site.op : "input",
                   error_between(site.values.sample, 1, exact.values.sample),
                   error_between(site.gradient.sample, 1 / scale, exact.gradient.sample)};
  // By fp32's values, which go on where these have overflowed.
  const auto headroom = [&](double largest) {
    return largest > 0 ? std::log2(site.format->largest()) - std::log2(largest) : row.none;
  };
  row.headroom = headroom(exact.values.largest);
  row.gradient_headroom = headroom(exact.gradient.largest * scale);
  double real = 0, flushed = 0;
  for (std::size_t i = 0; i < std::min(site.gradient.sample.size(), exact.gradient.sample.size()); ++i) {
    if (exact.gradient.sample[i] != 0) {
      ++real;
      flushed += site.gradient.sample[i] == 0 ? 1 : 0;
    }
  }
  if (real > 0) row.flushed = flushed / real;
  return row;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void advise_on_values(Audit& audit, const Sites& exact, int digits) {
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

[[gnu::cold]] HALFSTEP_CORE_INLINE void advise_on_training(Audit& audit, const Sites& exact, bool stochastic) {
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

[[gnu::cold]] HALFSTEP_CORE_INLINE Audit compare_runs(Audit audit, const Sites& sites, const Sites& exact,
                                                      const std::vector<double>& lost_updates, int digits,
                                                      bool stochastic) {
  const auto alike = [](const auto& a, const auto& b) { return a.size == b.size && a.name() == b.name(); };
  require(std::equal(sites.begin(), sites.end(), exact.begin(), exact.end(), alike),
          "audit: the model and its fp32 twin run different ops");
  for (std::size_t i = 0; i < sites.size(); ++i) {
    AuditedLayer& row = audit.layers.emplace_back(compare_site(sites[i], exact[i], audit.scale));
    row.lost_updates = lost_updates[i];
  }
  advise_on_values(audit, exact, digits);
  advise_on_training(audit, exact, stochastic);
  if (audit.advice.empty()) audit.advice.push_back("nothing on this batch speaks against " + audit.precision + ".");
  return audit;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE double starting_scale(Runtime& runtime, const Passes& passes) {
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

/// Adds to the counts of lost updates and of all. Adam's first step is the rate, wherever the gradient is not
/// tiny.
[[gnu::cold]] HALFSTEP_CORE_INLINE void count_updates(const ParameterState& parameter, double rate,
                                                      std::pair<double, double>& counts) {
  if (!parameter.gradient.present || parameter.statistic) return;
  const bool in_double = parameter.type->accumulator_bytes == sizeof(double);
  const std::vector<float> gradient =
      in_double ? convert_all<float>(read_gradient<double>(parameter)) : read_gradient<float>(parameter);
  for (Index first = 0; first < parameter.size(); first += piece_size) {
    std::vector<double> weights(least(piece_size, parameter.size() - first));
    read_piece(parameter, first, weights);
    with_float_of(parameter.type->master_bytes, [&]<class Master>(Master /*type*/) {
      for (Index i = 0; i < std::ssize(weights); ++i) {
        if (!(std::abs(gradient[first + i]) > 1e-8)) continue;
        const double moved = weights[i] - std::copysign(rate, gradient[first + i]);
        if (convert<double>(convert<Master>(moved)) == weights[i]) ++counts.first;
        ++counts.second;
      }
    });
  }
}

[[gnu::cold]] HALFSTEP_CORE_INLINE double lost_share(const ParameterList& model, const std::string& layer,
                                                     double rate) {
  std::pair<double, double> counts;
  for (const NamedParameter& parameter : model) {
    if (parameter.path.substr(0, parameter.path.rfind('.')) == layer) count_updates(*parameter.state, rate, counts);
  }
  return counts.second > 0 ? counts.first / counts.second : AuditedLayer::none;
}

[[gnu::cold]] HALFSTEP_CORE_INLINE Audit audit_lists(const AnyContext& context, const ParameterList& model,
                                                     const ParameterList& twin, const std::function<AnyLoss()>& loss,
                                                     const std::function<AnyLoss()>& twin_loss,
                                                     const AuditOptions& options) {
  Runtime& runtime = runtime_of(context);
  Audit result;
  bool scaled = false, stochastic = false;
  int digits = NumberTraits<double>::digits + 1;
  for (const NamedParameter& parameter : model) {
    require(!parameter.state->gradient.present || parameter.statistic(), "audit: '", parameter.path,
            "' holds a gradient; call it between steps");
    const ParameterType& type = parameter.type();
    scaled |= type.needs_scaling;
    stochastic |= type.rounds_stochastically;
    if (type.digits >= digits) continue;
    digits = type.digits;
    result.precision = type.precision();
  }
  copy_parameters(model, twin, runtime, "audit");

  const Recomputing never(runtime, false);
  const Passes passes = [&](ScalerState& scaler) { scaler.backward(loss()); };
  result.scale = options.scale ? *options.scale : scaled ? starting_scale(runtime, passes) : 1;
  Sites sites, exact;
  std::vector<double> lost_updates;
  rehearse(runtime, 1, [&](ScalerState& scaler) {
    Inspection inspection(runtime);
    scaler.backward(twin_loss());
    exact = std::move(inspection.sites);
  });
  rehearse(runtime, result.scale, [&](ScalerState& scaler) {
    Inspection inspection(runtime);
    passes(scaler);
    sites = std::move(inspection.sites);
    lost_updates.assign(sites.size(), AuditedLayer::none);
    for (std::size_t i = 0; i < sites.size(); ++i) {
      if (!sites[i].has_weights) continue;
      std::size_t first = 0;  // A layer may be used many times.
      while (!sites[first].has_weights || sites[first].layer != sites[i].layer) ++first;
      lost_updates[i] = first < i ? lost_updates[first] : lost_share(model, sites[i].layer, options.lr);
    }
  });
  return compare_runs(result, sites, exact, lost_updates, digits, stochastic);
}

}  // namespace halfstep::detail
