#pragma once

#include <halfstep/backend/devices.hpp>
#include <halfstep/numeric/random.hpp>
#include <halfstep/tensor/buffer.hpp>
#include <halfstep/tensor/error.hpp>

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace halfstep {

using Log = std::function<void(std::string_view line)>;

struct ContextOptions {
  std::uint64_t seed = 0;
  /// CPU threads; 0 takes as many as affinity and container limits allow.
  int threads = 0;
  /// Where the library speaks. Without it, it is silent.
  Log log{};
  /// Never train or record, and keep no master weights.
  bool inference = false;
  /// One allocation per tensor, so that sanitizers see overruns.
  bool separate_allocations = false;
  /// Runs CPU work in place of our threads: it calls job(0) to job(count - 1), in any way, and returns after them.
  std::function<void(int count, const std::function<void(int)>& job)> executor{};
  /// Which GPU.
  int device_index = 0;
  /// A cudaStream_t of the caller's; by default the context makes its own.
  void* stream = nullptr;
};

namespace detail {

/// Why training cannot go on. A kernel stores it where the host can look without waiting.
enum class Fault : int { none, loss_not_finite, gradients_not_finite };

/// Where the next random mask comes from.
struct RandomPosition {
  std::uint64_t step = 0;
  std::uint64_t site = 0;
  Index first_example = 0;
};

/// The part of a context that is the same on every device. Each back end derives from it and adds `run(kernel)`.
class Runtime : public Memory {
 public:
  explicit Runtime(ContextOptions settings)
      : Memory(settings.separate_allocations),
        options(std::move(settings)),
        training(!options.inference),
        recording(!options.inference) {
    require(options.threads >= 0, "Context: threads must not be negative, but is ", options.threads);
  }

  virtual std::string description() const = 0;
  virtual void synchronize() = 0;
  virtual volatile Fault* fault() = 0;

  void raise_fault() final {
    if (*fault() == Fault::none) return;
    synchronize();
    const Fault kind = *fault();
    *fault() = Fault::none;
    throw Error(explain_fault(kind));
  }

  void log(std::string_view line) const {
    if (options.log) options.log(line);
  }

  const ContextOptions options;
  bool training;
  bool recording;
  RandomPosition random;
  std::uint64_t recorded_ops = 0;
  std::uint64_t used_versions = 0;  ///< The sum of the versions of the parameters that ops have read.
  std::function<std::string(Fault)> explain_fault;
};

template <class T>
Runtime& runtime_of(const Buffer<T>& buffer) {
  return static_cast<Runtime&>(buffer.memory());
}

/// All work on a device passes through here.
template <class D, class Kernel>
void launch(Runtime& runtime, const Kernel& kernel) {
  static_cast<typename D::Backend&>(runtime).run(kernel);
}

}  // namespace detail
}  // namespace halfstep
