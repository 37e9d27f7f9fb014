#pragma once

#include <halfstep/autograd/parameter_list.hpp>
#include <halfstep/tensor/state.hpp>

// What a checkpoint keeps of one parameter.
namespace halfstep::detail {

void visit_parameter(const State& state, const NamedParameter& named);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/parameter_checkpoint.ipp>
#endif
