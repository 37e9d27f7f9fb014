#pragma once

#include <halfstep/optim/scaler.hpp>

namespace halfstep {

/// Keeps the loss scale fixed.
class StaticScaler : public Scaler {
 public:
  explicit StaticScaler(double scale) : Scaler(scale, {1, 1, scale, scale, 1}) {}
};

/// Does not scale.
class NoScaler : public StaticScaler {
 public:
  NoScaler() : StaticScaler(1) {}
};

/// For `DynamicScaler`. An overflow multiplies the scale by `backoff`, and a run of good steps by `growth`.
struct DynamicScalerOptions {
  /// To start from. By default `find_scale` finds it, and without that it is 65536.
  std::optional<double> scale{};
  double growth = 2;
  double backoff = 0.5;
  /// The scale grows after this many updates without an overflow.
  Index growth_interval = 2000;
  double min_scale = 1;
  double max_scale = 16777216;
};

/// Lowers the scale at each overflow, and raises it after a run of good steps.
class DynamicScaler : public Scaler {
 public:
  DynamicScaler() : DynamicScaler(DynamicScalerOptions{}) {}
  explicit DynamicScaler(const DynamicScalerOptions& options)
      : Scaler(detail::first_scale(options),
               {options.growth, options.backoff, options.min_scale, options.max_scale, options.growth_interval},
               !options.scale) {
    detail::require(options.growth >= 1 && options.backoff > 0 && options.backoff < 1 && options.growth_interval > 0,
                    "DynamicScaler: needs growth >= 1, 0 < backoff < 1 and growth_interval > 0, but got ",
                    options.growth, ", ", options.backoff, " and ", options.growth_interval);
  }
};

/// The scaler that a policy needs: dynamic if its compute type has less range than float.
template <class P>
using LossScaler = std::conditional_t<detail::narrow_range<P>, DynamicScaler, NoScaler>;

namespace detail {

/// The LossScaler of the narrowest policy among some parameters.
inline Scaler loss_scaler_for(const ParameterList& parameters) {
  for (const NamedParameter& parameter : parameters) {
    if (parameter.type().needs_scaling) return DynamicScaler();
  }
  return NoScaler();
}

}  // namespace detail
}  // namespace halfstep
