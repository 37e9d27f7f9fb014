#pragma once

#include <halfstep/backend/kernel_list.hpp>
#include <halfstep/xla/backend.hpp>
#include <halfstep/xla/lowering/attention.hpp>
#include <halfstep/xla/lowering/catch_up.hpp>
#include <halfstep/xla/lowering/channels.hpp>
#include <halfstep/xla/lowering/elementwise.hpp>
#include <halfstep/xla/lowering/losses.hpp>
#include <halfstep/xla/lowering/norms.hpp>
#include <halfstep/xla/lowering/positions.hpp>
#include <halfstep/xla/lowering/products.hpp>
#include <halfstep/xla/lowering/reductions.hpp>
#include <halfstep/xla/lowering/step.hpp>
#include <halfstep/xla/lowering/update.hpp>
#include <halfstep/xla/lowering/windows.hpp>

// Each kernel has an overload of `lower` in lowering/, which writes what its body does as StableHLO.
namespace halfstep::detail::xla {

template <class T, class F, int Inputs>
void lower(Recorder& /*r*/, const kernel::Map<T, F, Inputs>& /*k*/) {
  fail("map: xla cannot run a function of your own; compose it of ops");
}

template <Products Kind, class Out>
void lower(Recorder& /*r*/, const kernel::IntegerGemm<Kind, Out>& /*k*/) {
  fail("linear: only the CPU has int16 and int8; on xla, use Precision<bfloat16>");
}

// `used` keeps an instance for the files that only declare it.
template <class Kernel>
[[gnu::used]] void Backend::run(const Kernel& kernel) {
  if (follows_work()) lower(*recorder_, kernel);
}

}  // namespace halfstep::detail::xla
