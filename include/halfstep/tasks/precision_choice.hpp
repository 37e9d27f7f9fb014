#pragma once

#include <halfstep/autograd/context.hpp>
#include <halfstep/backend/auto_precision.hpp>
#include <halfstep/tasks/fine_tune_options.hpp>

#include <string>

namespace halfstep {
namespace detail::tasks {

/// The precision of the run that `options` resume, or else `fastest`. All ranks get the first one's answer.
HALFSTEP_TASKS_INLINE std::string resumed_precision_or(const std::string& fastest, const FineTuneOptions& options,
                                                       const Replicas& replicas);

}  // namespace detail::tasks

/// The name of the fastest policy for this device that is as accurate as bf16. A run that `options` resume keeps its
/// own, whatever machine it began on. With replicas, all ranks make the call. They all get the first rank's choice.
template <class D>
std::string choose_precision(const Context<D>& context, const FineTuneOptions& options = {}) {
  std::string fastest = detail::compiles_programs<D> ? "bf16" : precision_name<AutoPrecision>();
  if constexpr (detail::is_gpu<D>) {
    const bool has_bf16 = static_cast<detail::BackendOf<D>&>(detail::runtime_of(context)).capability() >= 80;
    fastest = has_bf16 ? "bf16" : "fp16";
  }
  return detail::tasks::resumed_precision_or(fastest, options, context.replicas());
}

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/precision_choice.ipp>
#endif
