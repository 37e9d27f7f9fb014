#pragma once

#include <halfstep/tasks/fine_tune_options.hpp>

#include <string>

namespace halfstep {

/// A task's `encoding` for files whose encoding nobody has named. It is empty, which means UTF-8, unless `options`
/// resume a run that took other encodings unasked. A task reads before it trains, so it needs this when it is opened.
HALFSTEP_TASKS_INLINE std::string choose_encoding(const FineTuneOptions& options);

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_TASKS
#include <halfstep/tasks/encoding_choice.ipp>
#endif
