#pragma once

#include <halfstep/autograd/sequences.hpp>
#include <halfstep/ops/misuse.hpp>

#include <initializer_list>
#include <vector>

namespace halfstep {

/// A class for each example, as an argument of a metric. Give it what `cross_entropy` takes: a range of any integers.
struct ClassIds {
  template <detail::Integers Range>
  ClassIds(const Range& ids) : values(detail::to_int32(ids, "a class")) {}
  ClassIds(std::initializer_list<Index> ids) : values(detail::to_int32(ids, "a class")) {}

  std::vector<std::int32_t> values;
};

}  // namespace halfstep
