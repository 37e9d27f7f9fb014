#pragma once

#include <halfstep/tensor/error.hpp>

#include <mpi.h>

namespace halfstep::detail::mpi {

inline void check(int status, const char* action) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, text, &length);
  fail("MPI: cannot ", action, ": ", text);
}

/// A copy of the world, whose messages meet no others and whose errors are exceptions. All ranks make one together.
class Communicator {
 public:
  Communicator() {
    check(MPI_Comm_dup(MPI_COMM_WORLD, &handle_), "make a communicator");
    MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN);
  }
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() {
    int ended = 0;
    if (MPI_Finalized(&ended); ended == 0) MPI_Comm_free(&handle_);
  }

  operator MPI_Comm() const { return handle_; }

 private:
  MPI_Comm handle_ = MPI_COMM_NULL;
};

inline bool is_done(MPI_Request& request) {
  int done = 0;
  check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "reach another rank");
  return done != 0;
}

}  // namespace halfstep::detail::mpi
