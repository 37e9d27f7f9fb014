#pragma once

#include <halfstep/optim/trained_tensor.hpp>
#include <halfstep/tensor/state.hpp>

// What an optimizer keeps of one tensor in a checkpoint.
namespace halfstep::detail {

void visit_moments(const State& state, TrainedTensor& tensor);

void visit_average(const State& state, TrainedTensor& tensor);

/// The updates that a table's rows have yet to get. Making them now would round otherwise than an unbroken run does.
void visit_backlog(const State& all, TrainedTensor& tensor, const kernel::UpdateRule& rule);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/optim/tensor_state.ipp>
#endif
