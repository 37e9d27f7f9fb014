#pragma once

// Replicas on GPUs, beside <halfstep/mpi.hpp>. Link NCCL.
#include <halfstep/cuda/nccl_link.hpp>
