#pragma once

// Training on several processes. Link MPI.
#include <halfstep/numeric/config.hpp>

HALFSTEP_BEGIN_LIBRARY
#include <halfstep/replicas/mpi_group.hpp>
HALFSTEP_END_LIBRARY
