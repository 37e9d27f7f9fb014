#pragma once

#include <halfstep/train/tracing.hpp>

#include <functional>
#include <optional>
#include <string>

// Chooses the micro-batch, and whether to recompute.
namespace halfstep::detail {

struct Fitting {
  std::function<TracedStep(Index micro_batch, bool recompute)> trace;
  Index batch;
  Index micro_batch;  ///< 0 leaves it open.
  std::optional<bool> recompute;
  bool has_batch_norm, wide_state;
  /// The rows that the worst batch's products need, for an ordinary batch to keep the device busy.
  double efficient_rows;

  [[gnu::cold]] TracedStep choose() const {
    TracedStep plain = largest(recompute.value_or(false));
    const bool efficient =
        plain.plan.micro_batch == most() || plain.product_rows == 0 || plain.product_rows >= efficient_rows;
    if (plain.plan.fits() && efficient) return plain;
    if (recompute || !plain.may_recompute) return refuse_unless_it_fits(plain);
    const TracedStep lean = largest(true);
    const bool gains = lean.plan.fits() && lean.plan.micro_batch > plain.plan.micro_batch;
    return plain.plan.fits() && !gains ? plain : refuse_unless_it_fits(lean);
  }

 private:
  Index most() const { return micro_batch > 0 ? std::min(micro_batch, batch) : batch; }
  bool may_split() const { return micro_batch == 0 && !has_batch_norm; }

  /// The fewest equal parts that fit, or else the smallest part that is allowed.
  [[gnu::cold]] TracedStep largest(bool recomputing) const {
    TracedStep best = trace(most(), recomputing);
    if (best.plan.fits() || !may_split() || batch == 1) return best;
    best = trace(1, recomputing);
    for (Index too_few = 1, enough = batch; best.plan.fits() && enough - too_few > 1;) {
      const Index parts = (too_few + enough) / 2, size = ceil_div(batch, parts);
      const TracedStep step = size == best.plan.micro_batch ? best : trace(size, recomputing);
      (step.plan.fits() ? enough : too_few) = parts;
      if (step.plan.fits()) best = step;
    }
    return best;
  }

  [[gnu::cold]] TracedStep refuse_unless_it_fits(TracedStep step) const {
    MemoryPlan& plan = step.plan;
    if (plan.fits()) return step;
    plan.refusal = message("the run needs ", plan.description(), " with ", plan.micro_batch,
                           plan.micro_batch == 1 ? " example" : " examples", " at a time",
                           plan.recompute ? " and recomputation" : "", ", but the limit is ", plan.limit >> 20,
                           " MiB. What would help: more memory");
    const Index excess = plan.total() - plan.limit;
    const auto advise = [&](bool helps, const char* what) {
      if (helps) plan.refusal += message("; ", what);
    };
    if (plan.activations > excess) {
      advise(true, "shorter or smaller examples");
      advise(plan.micro_batch > 1 && micro_batch > 0, "a smaller micro-batch");
      advise(plan.micro_batch > 1 && micro_batch == 0,
             "a micro-batch, which BatchNorm would then take its statistics from");
      advise(!plan.recompute && step.may_recompute, "allowing recomputation");
      advise(!step.may_recompute, "recompute_if_needed around the model's layers");
    }
    const Index training = plan.gradients + plan.optimizer_state;
    advise(training + plan.weights * 2 / 3 > excess && 8 * training > plan.weights, "LoRA, or freezing layers");
    advise(wide_state && (plan.optimizer_state + plan.weights) / 2 > excess, "pure bf16");
    advise(true, "a smaller model");
    return step;
  }
};

}  // namespace halfstep::detail
