#pragma once

// Declares the CUDA back end in plain C++, for files whose kernels are compiled elsewhere; see halfstep::Kernels.
#include <halfstep/cuda/backend.hpp>
#include <halfstep/halfstep.hpp>
