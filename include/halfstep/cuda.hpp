#pragma once

// Declares the CUDA back end in plain C++, for files whose kernels are compiled elsewhere; see halfstep::Kernels.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/cuda/backend.hpp>
#include <halfstep/halfstep.hpp>
HALFSTEP_END_LIBRARY
