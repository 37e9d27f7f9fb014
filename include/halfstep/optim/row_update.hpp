#pragma once

#include <halfstep/autograd/parameter_state.hpp>

#include <memory>
#include <utility>

// A row that has missed updates replays momentum until that is below the accumulator's rounding, which takes 159
// updates for float and the usual betas. It replays weight decay as one product.
namespace halfstep::detail {

/// An optimizer's part in a table that it updates row by row. When it ends, all rows catch up, so that the table no
/// longer needs the moments.
class RowUpdate {
 public:
  explicit RowUpdate(const std::shared_ptr<ParameterState>& table) : table_(table) {}
  RowUpdate(const RowUpdate&) = delete;
  RowUpdate& operator=(const RowUpdate&) = delete;

  ~RowUpdate();

  /// Brings the rows that are about to be updated up to date.
  void prepare(const Moments& moments, const kernel::UpdateRule& rule, const RowRequest& rows) const;

  /// Gives the table an empty backlog.
  void begin(const Moments& moments, const kernel::UpdateRule& rule) const;

  bool owns(const ParameterState& table) const { return table.backlog() && table.backlog()->owner == this; }

 private:
  std::weak_ptr<ParameterState> table_;
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/row_update.ipp>
#endif
