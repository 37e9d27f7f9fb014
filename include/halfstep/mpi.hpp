#pragma once

// Training on several processes. Link MPI.
#include <halfstep/replicas/mpi_group.hpp>
