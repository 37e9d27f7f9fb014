#pragma once

#include <halfstep/autograd/initializer.hpp>
#include <halfstep/autograd/parameter_type.hpp>
#include <halfstep/autograd/table_rows.hpp>
#include <halfstep/autograd/tape.hpp>
#include <halfstep/tensor/stored_floats.hpp>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace halfstep::detail {

/// Asks that a parameter's compute weights lie end to end with those of others of its size, so that one product can
/// read them all.
struct Neighbours {
  std::shared_ptr<std::weak_ptr<Allocation>> whole{};
  Index place = 0, count = 0;

  std::shared_ptr<Allocation> allocate(Runtime& runtime, Index bytes) const;
};

/// Where a parameter's values came from. Each version is the parameter's at the time.
struct Provenance {
  /// Gives the master's values again, from their file or seed. So a frozen parameter can do without the master, and
  /// still be saved or thawed with every bit.
  std::function<void(Index first, std::span<float> piece)> source{};
  std::uint64_t source_version = 0;
  std::uint64_t loaded_version = 0;  ///< The one that a whole model's file gave it, if any did.
  std::uint64_t merged_version = 0;  ///< The one that it got instead, if that file had an adapter for it.
};

/// The gradient since the last step. A statistic keeps here the value that it is to have after the step.
struct Gradient {
  std::shared_ptr<Allocation> values{};  ///< Kept between steps, and null for a table that goes by rows.
  bool present = false;
  bool summed = false;                           ///< Whether it is that of all ranks.
  std::shared_ptr<Accumulation> accumulation{};  ///< Its units; null when it is unscaled.
  const Accumulation* origin = nullptr;          ///< The backward passes that made it, unscaled or not.
};

/// Where the user's own backward pass leaves the gradient of a ParameterView.
struct UserGradient {
  std::shared_ptr<Allocation> values;
  bool has_compute_type;  ///< Otherwise it has the accumulator's.
};

/// How a parameter has been trained, for telling a slip in the user's loop from what is meant.
struct StepHistory {
  std::weak_ptr<void> optimizers{};  ///< Expired unless an optimizer holds the parameter.
  std::uint64_t version = 0;         ///< The parameter's, after its latest step.
  /// How many steps in a row were the first of their scaler, and of their optimizer.
  int new_scalers = 0, new_optimizers = 0;
};

/// A parameter without its types, so that one optimizer can hold those of several policies.
struct ParameterState {
  Shape shape{};
  Initializer initializer{};
  std::string path{};
  const ParameterType* type = nullptr;  ///< Known once its model has been walked.
  bool frozen = false;
  bool statistic = false;

  std::uint64_t version = 0;  ///< Counts the changes of its values.
  std::shared_ptr<Allocation> compute{};
  std::shared_ptr<Allocation> master{};  ///< Is `compute` when the types agree, and null in an inference context.

  Gradient gradient{};
  Provenance provenance{};
  Sparsity sparse{};
  Neighbours neighbours{};
  StepHistory history{};
  std::optional<UserGradient> view{};
  std::shared_ptr<Shard> shard{};  ///< While there is one, only its owner has `master`.

  Index size() const { return shape.elements(); }
  Index width() const { return shape.elements(1, shape.rank()); }
  bool has_master() const { return master || shard; }
  bool has_source() const { return provenance.source && provenance.source_version == version; }
  bool is_as_loaded() const { return version > 0 && provenance.loaded_version == version; }
  bool is_as_merged() const { return version > 0 && provenance.merged_version == version; }

  /// The context that gave it values. It is an error to have none.
  Runtime& runtime() const;

  /// The true gradient is the stored one times this, over the loss scale. The user takes a view's mean.
  double gradient_share() const { return gradient.accumulation && !view ? gradient.accumulation->share() : 1; }

  /// Makes room for the dense gradient if there is none.
  const std::shared_ptr<Allocation>& gradient_array();

  template <class A>
  Buffer<A> gradient_buffer() {
    return {gradient_array(), size()};
  }

  /// Throws if it holds a gradient that a backward pass of `accumulation` may neither add to nor replace.
  void require_open_to(const Accumulation& accumulation) const;

  void clear_gradient();

  /// While there is one, `compute` and `master` are out of date.
  const Backlog* backlog() const { return sparse.table && sparse.table->backlog ? &*sparse.table->backlog : nullptr; }

  void end_backlog();

  void make_dense();
};

std::shared_ptr<ParameterState> make_parameter(const Shape& shape, Initializer initializer, bool statistic);

/// Notes that a parameter has a gradient from these backward passes.
void note_gradient(const std::shared_ptr<ParameterState>& state, const std::shared_ptr<Accumulation>& accumulation);

/// Call it before a trace changes a parameter, which is then put back when the trace ends.
void preserve(Trace& trace, const std::shared_ptr<ParameterState>& state);

/// Has the first real step make the room that a table's gradient has in this trace, if there is one.
void provide_rows(const std::shared_ptr<ParameterState>& table);

/// Clears the gradients that no optimizer has consumed. Returns the path of a statistic among them, if any.
std::string drop_gradients(const Accumulation& accumulation);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/parameter_state.ipp>
#endif
