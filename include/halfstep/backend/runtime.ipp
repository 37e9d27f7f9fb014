#pragma once

#include <halfstep/backend/runtime.hpp>
#include <halfstep/host/standard_error.hpp>

#include <cstdio>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE TrainingFault::TrainingFault(Fault what, const std::string& where,
                                                                const std::string& why, bool is_certain)
    : Error(what == Fault::loss_not_finite
                ? where + ": the loss is not finite, so the step was skipped. " + why
                : message(where, ": ", most_hopeless_skips,
                          " steps in a row were skipped, and the loss scale goes no lower. ", why)),
      kind(what),
      cause(why),
      certain(is_certain) {}

[[gnu::cold]] HALFSTEP_CORE_INLINE Runtime::Runtime(ContextOptions settings, Index page)
    : Memory(settings.separate_allocations, settings.dry_run, page),
      options(std::move(settings)),
      training(!options.inference),
      recording(!options.inference) {
  require(options.threads >= 0, "Context: threads must not be negative, but is ", options.threads);
  reserve_standard_error();
}

HALFSTEP_CORE_INLINE Runtime::~Runtime() = default;

HALFSTEP_CORE_INLINE void Runtime::raise_fault() {
  if (*fault() == Fault::none) return;
  synchronize();
  const Fault kind = *fault();
  *fault() = Fault::none;
  throw explain_fault(kind);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Runtime::log(std::string_view line) const {
  if (options.log && !trace && options.replicas.rank() == 0) options.log(line);
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Runtime::show_warning(const std::string& text) const {
  if (trace || options.replicas.rank() != 0) return;
  if (options.log) return options.log("warning: " + text);
  std::fprintf(stderr, "halfstep: warning: %s\n", text.c_str());
}

[[gnu::cold]] HALFSTEP_CORE_INLINE void Runtime::warn(const std::string& kind, const std::string& text) {
  if (trace || warning_of(kind) != nullptr) return;
  warnings.push_back({kind, text});
  show_warning(text);
}

HALFSTEP_CORE_INLINE const Warning* Runtime::warning_of(const std::string& kind) const {
  for (const Warning& warning : warnings) {
    if (warning.kind == kind) return &warning;
  }
  return nullptr;
}

HALFSTEP_CORE_INLINE void Runtime::refuse_while_planning(const char* action) const {
  require(!trace, "cannot ", action, " while the Trainer plans its memory; test context.planning() in the loss");
}

[[gnu::noinline]] HALFSTEP_CORE_INLINE void* Runtime::find_part(std::string_view name,
                                                                std::shared_ptr<void> (*make)()) {
  for (const Part& known : parts_) {
    if (known.name == name) return known.state.get();
  }
  parts_.push_back({name, make()});
  return parts_.back().state.get();
}

}  // namespace halfstep::detail
