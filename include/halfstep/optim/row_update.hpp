#pragma once

#include <halfstep/autograd/parameter_state.hpp>

#include <memory>
#include <utility>

namespace halfstep::detail {

/// An optimizer's part in a table that it updates row by row. When it ends, all rows catch up, so that the table no
/// longer needs the moments.
class RowUpdate {
 public:
  explicit RowUpdate(const std::shared_ptr<ParameterState>& table) : table_(table) {}
  RowUpdate(const RowUpdate&) = delete;
  RowUpdate& operator=(const RowUpdate&) = delete;

  ~RowUpdate() {
    try {
      if (const auto table = table_.lock(); table && owns(*table)) table->end_backlog();
    } catch (...) {  // NOLINT(bugprone-empty-catch): a table that keeps its backlog still reads the same.
    }
  }

  /// Brings the rows that are about to be updated up to date.
  void prepare(const Moments& moments, const kernel::UpdateRule& rule, const RowRequest& rows) const {
    ParameterState& table = *table_.lock();
    Runtime& runtime = table.runtime();
    TableRows& state = *table.by_rows;
    if (!owns(table)) begin(moments, rule);
    Backlog& backlog = *state.backlog;
    if (backlog.steps == Backlog::capacity) {
      state.kernels->catch_up(runtime, table, {table.shape[0]});
      backlog.done.zero();
      backlog.rounding = backlog.rounding.fork("again");
      backlog.steps = 0;
    }
    ++backlog.steps;
    state.kernels->catch_up(runtime, table, rows);
  }

  /// Gives the table an empty backlog.
  void begin(const Moments& moments, const kernel::UpdateRule& rule) const {
    ParameterState& table = *table_.lock();
    Runtime& runtime = table.runtime();
    table.end_backlog();
    table.by_rows->backlog = {
        this,
        moments,
        rule,
        seeded(runtime.options.seed, "catching up").fork(table.path).fork(runtime.random.step),
        {runtime, Backlog::capacity * table.by_rows->kernels->log_entry_bytes, Purpose::optimizer_state},
        Buffer<std::int32_t>::zeros(runtime, table.shape[0] + 1, Purpose::optimizer_state)};
  }

  bool owns(const ParameterState& table) const { return table.backlog() && table.backlog()->owner == this; }

 private:
  std::weak_ptr<ParameterState> table_;
};

}  // namespace halfstep::detail
