// usage: mpirun -n 2 with_mpi
#include <halfstep/halfstep.hpp>
#include <halfstep/mpi.hpp>

int main() { return halfstep::mpi_replicas().size() == 2 ? 0 : 1; }
