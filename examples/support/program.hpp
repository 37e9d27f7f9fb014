#pragma once

#include <halfstep/hub/hub.hpp>

#include <chrono>
#include <csignal>
#include <thread>

#include "job.hpp"
#include "plan_table.hpp"

#ifdef HALFSTEP_WITH_CUDA
#include <halfstep/cuda.hpp>
#endif

// From the flags to a Run<P, D>, and from its result or error to an exit status.
namespace examples {

inline const hs::StopToken interruption;

inline volatile std::sig_atomic_t stopping_signal = 0;

/// The first Ctrl-C or SIGTERM ends training after the current step, with a checkpoint and the model saved. A second
/// Ctrl-C ends the program; SIGTERM often comes twice by itself, from a launcher and from the system.
inline void stop_training(int signal) {
  stopping_signal = signal;
  interruption.request_stop();
  std::signal(SIGINT, SIG_DFL);
}

template <template <class, class> class Run, class D, class Flags>
Json run_on(const Flags& flags) {
  static_cast<void>(
      hs::Context<D>({.threads = 1, .replicas = replicas}));  // A missing device shows before any file is read.
  check_output(flags);
  const auto task = read_task(flags);
  const auto plan_for = [&](const std::string& precision) {
    return in_precision<D>(precision, [&]<class P>(P /*policy*/) { return Run<P, D>(flags, task, Mode::dry).fit({}); });
  };
  const std::string precision = flags.precision.empty() ? "bf16" : flags.precision;
  if (flags.plan) return report_plans(D::name, precision, plan_for);
  if (!flags.train.empty()) {
    if (const hs::MemoryPlan plan = plan_for(precision); !plan.fits()) throw hs::Error(plan.refusal);
  }
  if (!flags.output.empty()) replicas.on_first([&] { prepare_output(flags.output); });
  return in_precision<D>(precision, [&]<class P>(P /*policy*/) {
    Run<P, D> run(flags, task, Mode::real);
    if (!flags.train.empty()) std::signal(SIGINT, stop_training), std::signal(SIGTERM, stop_training);
    run.fit(interruption);
    return run.finish();
  });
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

inline int refuse(const std::string& cause) {
  const int rank = launched_rank();
  // An error that all ranks have is then said once, since the first rank's end is the end of all.
  if (rank > 0) std::this_thread::sleep_for(std::chrono::seconds(3));
  say_from_any_rank("error: " + (rank > 0 ? hs::detail::message("rank ", rank, ": ") : "") + cause);
  if (replicas.size() > 1) replicas.abort(2);
  replicas = {};
  return 2;
}

/// `read_flags()` gives the flags, or nothing after printing the help.
template <template <class, class> class Run, class ReadFlags>
int run_program(const ReadFlags& read_flags) {
  // Ctrl-C also ends a `tee` that reads our log, and writing to it must not end us before the model is saved.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A file above a quota is then an error with a message.
  try {
    auto flags = read_flags();
    if (!flags) return 0;
    replicas = join_ranks(*flags);
    if (flags->scale_with_ranks != "none") flags->batch *= replicas.size();
    const Json line = run_anywhere<Run>(*flags);
    if (replicas.rank() == 0) std::cout << line.dump(-1, ' ', true) << std::endl;
    replicas = {};
    return interruption.stop_requested() ? 128 + stopping_signal : 0;
  } catch (const hs::NetworkError& error) {
    return refuse(std::string("no network: ") + error.what());
  } catch (const std::exception& error) {
    return refuse(error.what());
  }
}

}  // namespace examples
