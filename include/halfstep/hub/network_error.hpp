#pragma once

#include <halfstep/tensor/error.hpp>

namespace halfstep {

/// The hub is out of reach, or offline mode is on, and the model is not in the cache. Trying later may help.
class NetworkError : public Error {
 public:
  using Error::Error;
};

/// The network works, but the hub keeps answering that it is busy or has failed, or keeps sending damaged files.
class ServerError : public NetworkError {
 public:
  using NetworkError::NetworkError;
};

}  // namespace halfstep
