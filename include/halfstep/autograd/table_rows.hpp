#pragma once

#include <halfstep/backend/kernels/update.hpp>
#include <halfstep/tensor/buffer.hpp>

#include <array>
#include <optional>
#include <vector>

// The state of a table that is trained only through `embedding`, and so costs only the rows that are used.
namespace halfstep::detail {

struct ParameterState;
using Moments = std::array<Buffer<std::byte>, 2>;

/// The gradient of the rows that have one, in the order in which they came.
struct RowGradient {
  std::shared_ptr<Allocation> values{};  ///< [capacity, width]
  Index capacity = 0, uses = 0;
  std::vector<std::int32_t> rows{};
  std::vector<std::int32_t> place_of{};  ///< For each of the table's rows; -1 if it has no gradient.

  void clear();

  /// Gives each new id a row of zeros, and returns where each id's row is.
  std::vector<std::int32_t> admit(Runtime& runtime, const std::vector<std::int32_t>& ids, Index row_bytes,
                                  Index planned);
};

/// The updates that rows have missed; see kernels/catch_up.hpp. Only an update writes it, so reading changes no bit.
struct Backlog {
  /// After so many steps all rows catch up, which bounds the log.
  static constexpr Index capacity = 1024;
  const void* owner;  ///< Stands for the optimizer.
  Moments moments;
  kernel::UpdateRule rule;
  RandomKey rounding;
  Buffer<std::byte> log;
  Buffer<std::int32_t> done;  ///< For each row, and then the log's length.
  Index steps = 0;            ///< Skipped ones too, so at least that length.
};

/// Which rows to bring up to date, and where to put them; see kernel::CatchUp.
struct RowRequest {
  Index count;
  const std::int32_t* ids = nullptr;
  Index first_row = 0;
  void *narrow = nullptr, *wide = nullptr;  ///< If both are null, the table itself changes.
  const kernel::StepRecord* record = nullptr;
};

/// The kernels for one policy and device. `embedding` instantiates them, so that other programs do not.
struct RowKernels {
  Index log_entry_bytes;
  void (*catch_up)(Runtime&, const ParameterState&, const RowRequest&);
  void (*log_update)(const ParameterState&, const kernel::Slot*, const kernel::StepRecord*);
  /// Copies the gradient's rows at these places, or zeros for -1.
  void (*gather_gradient)(const ParameterState&, const std::int32_t* places, Index count, void* out);
};

struct TableRows {
  const RowKernels* kernels;
  RowGradient gradient{};
  std::optional<Backlog> backlog{};
};

/// Whether a parameter's gradient and update go by rows.
struct Sparsity {
  std::optional<TableRows> table{};
  Index planned_rows = 0;  ///< Of its gradient, for the worst batch.
  bool dense = false;      ///< Something has needed all of its gradient or update, and probably will again.
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/autograd/table_rows.ipp>
#endif
