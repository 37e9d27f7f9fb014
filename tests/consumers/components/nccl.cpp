// Calls NCCL in a way that needs no GPU.
#include <halfstep/cuda.hpp>
#include <halfstep/nccl.hpp>

int main() {
  int version = 0;
  return ncclGetVersion(&version) == ncclSuccess && version > 0 ? 0 : 1;
}
