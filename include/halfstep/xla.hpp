#pragma once

// The back end for TPUs and other devices with a PJRT plugin. It needs pjrt_c_api.h, and links nothing of XLA.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/halfstep.hpp>
#include <halfstep/xla/backend.hpp>
#ifndef HALFSTEP_SEPARATE_KERNELS
#include <halfstep/xla/kernels.hpp>
#endif
HALFSTEP_END_LIBRARY
