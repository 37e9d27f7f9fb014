#pragma once

#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/backend/runtime.hpp>
#include <halfstep/backend/user_code.hpp>
#include <halfstep/backend/user_memory.hpp>
#include <halfstep/tensor/tensor.hpp>

#include <memory>
#include <string>
#include <utility>

namespace halfstep {

template <class P, class D>
class Activation;

namespace detail {

template <class D>
struct Initialization;

template <class T>
concept Complete = requires {
  sizeof(T);
};

}  // namespace detail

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

/// Owns a device's memory, threads or stream, seed and mode. Copies are the same context, for one thread at a time.
template <class D = Cpu>
class Context {
  static_assert(detail::Complete<typename D::Backend>,
                "halfstep: this device's back end is not included; for CUDA, include <halfstep/cuda.cuh>.");

 public:
  explicit Context(const ContextOptions& options = {}) : state_(std::make_shared<typename D::Backend>(options)) {
    state_->on_gpu = detail::is_gpu<D>;
    if (detail::Group* group = state_->group()) state_->team = group->team_for(*state_, detail::is_gpu<D>);
  }

  /// Gives first values, from the seed and its path, to each parameter of the model that has none yet.
  template <class Model>
  void initialize(Model& model) const {
    detail::Initialization<D>::run(*state_, model);
  }

  /// Copies a range of numbers to the device as T.
  template <class T, class Range>
  Tensor<T, D> tensor(const Range& values, const Shape& shape) const {
    detail::require(std::ssize(values) == shape.elements(), "input: the shape ", shape, " needs ", shape.elements(),
                    " values, but got ", std::size(values));
    if constexpr (std::is_same_v<Range, std::vector<T>>) {
      return {detail::Buffer<T>::copy_of(*state_, values), shape};
    } else {
      return {detail::Buffer<T>::copy_of(*state_, detail::convert_all<T>(values)), shape};
    }
  }

  /// Your row-major values on this device, without a copy; on a GPU, at a multiple of 16 bytes. They must stay as they
  /// are until the backward pass has used them. `owner` is held for as long as they may be read.
  template <class T>
  Tensor<detail::Canonical<T>, D> view(const T* data, const Shape& shape,
                                       std::shared_ptr<const void> owner = {}) const {
    const auto* values = reinterpret_cast<const detail::Canonical<T>*>(data);
    detail::check_user_array<D>(*state_, "view:", values, shape.elements(), detail::tensor_alignment<T, D>);
    return {detail::borrow(*state_, values, shape.elements(), std::move(owner)), shape};
  }

  /// A new tensor that a kernel of yours fills: `write(T* out)`, or on a GPU `write(T* out, cudaStream_t)`.
  /// It is not called for an empty tensor, in a dry run or while planning.
  template <class T, class Write>
  Tensor<detail::Canonical<T>, D> produce(const Shape& shape, Write&& write) const {
    const detail::Buffer<detail::Canonical<T>> out(*state_, shape.elements());
    if (out.size() > 0) detail::call_user<D>(*state_, "produce", write, reinterpret_cast<T*>(out.data()));
    return {out, shape};
  }

  /// Converts between two arrays of yours on this device, rounding to nearest. One of the types is float.
  template <class From, class To>
  void convert(const From* from, To* to, Index count) const {
    static_assert(std::is_same_v<From, float> || std::is_same_v<To, float>, "halfstep: convert to or from float.");
    using Kernel = detail::kernel::Convert<detail::Canonical<From>, detail::Canonical<To>>;
    detail::require(count >= 0, "convert: needs a count of 0 or more, but got ", count);
    detail::check_user_array<D>(*state_, "convert: the source", from, count);
    detail::check_user_array<D>(*state_, "convert: the target", to, count);
    detail::launch<D>(*state_, Kernel{{count},
                                      reinterpret_cast<const detail::Canonical<From>*>(from),
                                      reinterpret_cast<detail::Canonical<To>*>(to)});
  }

  /// Copies values to the device as the input of a model.
  template <class P, class Range = std::initializer_list<double>>
  Activation<P, D> input(const Range& values, const Shape& shape) const {
    return input<P>(tensor<typename P::compute>(values, shape));
  }
  template <class P, class T>
  Activation<P, D> input(const HostTensor<T>& host) const {
    return input<P>(host.values, host.shape);
  }
  /// Without a copy.
  template <class P, class T>
  Activation<P, D> input(const Tensor<T, D>& values) const {
    static_assert(std::is_same_v<T, typename P::compute>,
                  "halfstep: this tensor does not have the policy's compute type; make it an input of its own "
                  "precision, and convert that with hs::cast<P>(x).");
    const detail::Buffer<T>& buffer = detail::Access::buffer(values);
    detail::require(&buffer.memory() == state_.get(), "input: the tensor belongs to another context");
    if (state_->inspector)
      state_->inspector->produced(nullptr, detail::format_of<T>, buffer.allocation(), buffer.size());
    return detail::Access::make<Activation<P, D>>(values);
  }

  /// Until the result is destroyed, dropout is off and nothing is recorded.
  ModeScope evaluation() const { return detail::Access::make<ModeScope>(state_, false, false); }
  /// Until the result is destroyed, nothing is recorded.
  ModeScope no_grad() const { return detail::Access::make<ModeScope>(state_, state_->training, false); }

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

 private:
  friend detail::Access;
  explicit Context(detail::Runtime& runtime)
      : state_(std::static_pointer_cast<detail::Runtime>(runtime.shared_from_this())) {}

  std::shared_ptr<detail::Runtime> state_;
};

namespace detail {

template <class D>
Runtime& runtime_of(const Context<D>& context) {
  return *Access::state(context);
}

}  // namespace detail
}  // namespace halfstep
