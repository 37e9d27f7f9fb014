#pragma once

#include <halfstep/tasks.hpp>

#include <fcntl.h>

#include <csignal>

// Signals and the standard streams, which a library must leave alone.
namespace examples {

inline const halfstep::StopToken interruption;
inline volatile std::sig_atomic_t stopping_signal = 0;

/// A second Ctrl-C ends the program. SIGTERM often comes twice by itself, from a launcher and from the system.
inline void stop_training(int signal) {
  stopping_signal = signal;
  interruption.request_stop();
  std::signal(SIGINT, SIG_DFL);
}

/// From now on, a signal ends training after the current step, with a checkpoint and the model saved.
inline void stop_training_on_signals() {
  std::signal(SIGINT, stop_training);
  std::signal(SIGTERM, stop_training);
  // Under nohup, the run is meant to go on when its terminal closes.
  if (std::signal(SIGHUP, stop_training) == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

inline void prepare_process() {
  // Ctrl-C also ends a `tee` that reads our log, and writing to it must not end us before the model is saved.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A file above a quota is then an error with a message.
  // The next file to be opened would take a closed stream's number, and get its text. Writing to this one fails.
  for (int stream = 0; stream <= 2; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

}  // namespace examples
