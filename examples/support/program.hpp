#pragma once

#include <halfstep/text.hpp>

#include <csignal>

#include "flags.hpp"
#include "report.hpp"

#ifdef HALFSTEP_WITH_CUDA
#include <halfstep/cuda.hpp>
#endif

// From the flags to a Run<P, D>, and from its result or error to an exit status.
namespace examples {

inline const hs::StopToken interruption;

/// The first Ctrl-C ends training after the current step, and the model is still saved. The second ends the program.
inline void stop_training(int signal) {
  interruption.request_stop();
  std::signal(signal, SIG_DFL);
}

template <class Run, class Flags>
Json execute(const Flags& flags) {
  Run run(flags);
  if (!flags.train.empty()) std::signal(SIGINT, stop_training);
  return run.execute(interruption);
}

/// The one place where a precision is chosen at run time.
template <template <class, class> class Run, class D, class Flags>
Json run_on(const Flags& flags) {
  if (flags.precision == "fp32") return execute<Run<hs::Precision<float, float>, D>>(flags);
  if (flags.precision == "fp16") return execute<Run<hs::Precision<hs::half, float>, D>>(flags);
  if (flags.precision == "pure-bf16") return execute<Run<hs::Precision<hs::bfloat16, hs::bfloat16>, D>>(flags);
  return execute<Run<hs::Precision<hs::bfloat16, float>, D>>(flags);
}

template <template <class, class> class Run, class Flags>
Json run_anywhere(const Flags& flags) {
  if (flags.device == "cpu") return run_on<Run, hs::Cpu>(flags);
#ifdef HALFSTEP_WITH_CUDA
  return run_on<Run, hs::Cuda>(flags);
#else
  throw hs::Error("--device cuda: this program was built without CUDA; configure it with -DHALFSTEP_CUDA=ON");
#endif
}

/// `read_flags()` gives the flags, or nothing after printing the help.
template <template <class, class> class Run, class ReadFlags>
int run_program(const ReadFlags& read_flags) {
  // Ctrl-C also ends a `tee` that reads our log, and writing to it must not end us before the model is saved.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    if (const auto flags = read_flags()) std::cout << run_anywhere<Run>(*flags).dump() << std::endl;
    return interruption.stop_requested() ? 128 + SIGINT : 0;
  } catch (const hs::NetworkError& error) {
    std::cerr << "error: no network: " << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
  }
  return 2;
}

}  // namespace examples
