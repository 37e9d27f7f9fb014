#pragma once

// Replicas on GPUs, beside <halfstep/mpi.hpp>. Link NCCL.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/cuda/nccl_link.hpp>
HALFSTEP_END_LIBRARY
