#pragma once

#include <halfstep/backend/any_context.hpp>
#include <halfstep/train/feed.hpp>

#include <string>

// Micro-batches give the whole batch's update only if the loss is a sum over its examples. These look for evidence that
// it is not, and return it in words, or else an empty string.
namespace halfstep::detail {

/// From traces, so it takes no memory, and does not depend on how far the model has been trained.
std::string coupling_in_shapes(Runtime& runtime, const Feed& feed);

/// From forward passes over two examples, together and apart. It finds what keeps the shapes, such as a softmax across
/// the batch. `digits` are those of the narrowest compute type.
std::string coupling_in_values(const AnyContext& context, const Feed& feed, int digits);

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/coupling.ipp>
#endif
