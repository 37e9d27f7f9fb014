#pragma once

#include <halfstep/optim/row_update.hpp>

namespace halfstep::detail {

[[gnu::cold]] HALFSTEP_CORE_INLINE RowUpdate::~RowUpdate() {
  try {
    if (const auto table = table_.lock(); table && owns(*table)) table->end_backlog();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a table that keeps its backlog still reads the same.
  }
}

HALFSTEP_CORE_INLINE void RowUpdate::prepare(const Moments& moments, const kernel::UpdateRule& rule,
                                             const RowRequest& rows) const {
  ParameterState& table = *table_.lock();
  Runtime& runtime = table.runtime();
  TableRows& state = *table.sparse.table;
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

[[gnu::cold]] HALFSTEP_CORE_INLINE void RowUpdate::begin(const Moments& moments, const kernel::UpdateRule& rule) const {
  ParameterState& table = *table_.lock();
  Runtime& runtime = table.runtime();
  table.end_backlog();
  table.sparse.table->backlog = {
      this,
      moments,
      rule,
      seeded(runtime.options.seed, "catching up").fork(table.path).fork(runtime.random.step),
      {runtime, Backlog::capacity * table.sparse.table->kernels->log_entry_bytes, Purpose::optimizer_state},
      Buffer<std::int32_t>::zeros(runtime, table.shape[0] + 1, Purpose::optimizer_state)};
}

}  // namespace halfstep::detail
