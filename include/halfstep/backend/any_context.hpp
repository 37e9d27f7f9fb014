#pragma once

#include <halfstep/backend/runtime.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <memory>
#include <string>
#include <utility>

namespace halfstep {

/// Restores a context's mode when it goes out of scope.
class [[nodiscard]] ModeScope {
 public:
  ModeScope(const ModeScope&) = delete;
  ModeScope& operator=(const ModeScope&) = delete;
  ~ModeScope() {
    runtime_->training = training_;
    runtime_->recording = recording_;
  }

 private:
  friend detail::Access;
  ModeScope(std::shared_ptr<detail::Runtime> runtime, bool training, bool recording)
      : runtime_(std::move(runtime)),
        training_(std::exchange(runtime_->training, training)),
        recording_(std::exchange(runtime_->recording, recording)) {}

  std::shared_ptr<detail::Runtime> runtime_;
  bool training_, recording_;
};

namespace detail {

/// A Context without its device, which is all that plain code needs of one.
class AnyContext {
 public:
  /// Until the result is destroyed, dropout is off and nothing is recorded.
  ModeScope evaluation() const { return Access::make<ModeScope>(state_, false, false); }
  /// Until the result is destroyed, nothing is recorded.
  ModeScope no_grad() const { return Access::make<ModeScope>(state_, state_->training, false); }

  /// Turns dropout on or off, and leaves recording as it is.
  void set_training(bool training) const { state_->training = training; }
  bool training() const { return state_->training; }

  /// Whether `recompute_if_needed` recomputes. The Trainer turns this on when a batch would not fit otherwise.
  void set_recomputing(bool on) const { state_->recomputing = on; }
  bool recomputing() const { return state_->recomputing; }

  /// Whether the Trainer is calling the model only to learn its shapes. Values then read as 0.
  bool planning() const { return state_->trace != nullptr; }

  /// Announces a forward pass over the part of this step's batch that starts at `first_example`. Each example then
  /// gets the same dropout masks however the batch is cut up.
  void begin_micro_batch(Index first_example) const { state_->random = {state_->random.step, 0, first_example}; }

  /// Waits for the device, and throws if a step has failed.
  void synchronize() const {
    state_->synchronize();
    state_->raise_fault();
  }

  /// The device, instruction set and threads in use, in one line.
  std::string description() const { return state_->description(); }
  MemoryUse memory() const { return state_->arena.use(); }
  const ContextOptions& options() const { return state_->options; }
  const Replicas& replicas() const { return state_->options.replicas; }
  void log(std::string_view line) const { state_->log(line); }

 protected:
  friend Access;
  explicit AnyContext(std::shared_ptr<Runtime> runtime) : state_(std::move(runtime)) {}
  explicit AnyContext(Runtime& runtime) : state_(std::static_pointer_cast<Runtime>(runtime.shared_from_this())) {}

  std::shared_ptr<Runtime> state_;
};

inline Runtime& runtime_of(const AnyContext& context) { return *Access::state(context); }

}  // namespace detail
}  // namespace halfstep
