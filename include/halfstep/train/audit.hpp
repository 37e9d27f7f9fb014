#pragma once

#include <halfstep/backend/any_context.hpp>
#include <halfstep/train/audit_report.hpp>
#include <halfstep/train/diagnose.hpp>

namespace halfstep {

/// For `audit`.
struct AuditOptions {
  /// AdamW's, for the updates that are lost.
  double lr = 1e-3;
  /// The loss scale. By default it is what the policy's LossScaler would start with.
  std::optional<double> scale{};
};

namespace detail {

/// halfstep::audit, without the types of the two models.
Audit audit_lists(const AnyContext& context, const ParameterList& model, const ParameterList& twin,
                  const std::function<AnyLoss()>& loss, const std::function<AnyLoss()>& twin_loss,
                  const AuditOptions& options);

}  // namespace detail

/// Runs one batch through a model and through `twin`, the same model in fp32, which needs no values and gets the
/// model's. `loss(model)` and `loss(twin)` give the batch's loss. Call it between steps; it changes nothing.
///
/// For ModernBERT and Llama, make the twin from `model.config()`, which holds the model's `residual_scale`.
template <class D, class Model, class Twin, class MakeLoss>
Audit audit(const Context<D>& context, Model& model, Twin&& twin, const MakeLoss& loss,
            const AuditOptions& options = {}) {
  return detail::audit_lists(
      context, detail::parameters_of<detail::Use::values, D>(model),
      detail::parameters_of<detail::Use::values, D>(twin), [&] { return loss(model); }, [&] { return loss(twin); },
      options);
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/audit.ipp>
#endif
