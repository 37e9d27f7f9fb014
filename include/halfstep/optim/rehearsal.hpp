#pragma once

#include <halfstep/backend/runtime.hpp>
#include <halfstep/ops/label_mix.hpp>

#include <utility>

namespace halfstep::detail {

/// The passes that run while it lives use up no random numbers, and their labels are not counted.
class Rehearsal {
 public:
  explicit Rehearsal(Runtime& runtime)
      : runtime_(runtime), random_(runtime.random), labels_(runtime.part<LabelMix>()) {}
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  ~Rehearsal() {
    runtime_.random = random_;
    runtime_.part<LabelMix>() = std::move(labels_);
  }

 private:
  Runtime& runtime_;
  RandomPosition random_;
  LabelMix labels_;
};

}  // namespace halfstep::detail
