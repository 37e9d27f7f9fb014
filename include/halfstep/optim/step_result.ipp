#pragma once

#include <halfstep/optim/step_result.hpp>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE RecordPlace RecordBook::next(Runtime& runtime) {
  if (!last_.page || (last_.line + 1 == lines && last_.page.allocation().use_count() > 1)) {
    last_ = {{runtime, lines, Purpose::optimizer_state}};
  } else {
    last_.line = last_.page.allocation().use_count() == 1 ? 0 : last_.line + 1;
  }
  return last_;
}

}  // namespace halfstep::detail

namespace halfstep {

HALFSTEP_CORE_INLINE const detail::kernel::StepRecord& StepResult::record() const {
  if (!host_) {
    host_ = device_.read(line_, 1)[0];
    device_ = {};  // A log of results then holds no device memory.
  }
  return *host_;
}

}  // namespace halfstep
