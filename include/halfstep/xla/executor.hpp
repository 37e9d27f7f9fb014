#pragma once

#include <halfstep/backend/runtime.hpp>
#include <halfstep/xla/devices.hpp>
#include <halfstep/xla/program.hpp>

#include <deque>
#include <set>

namespace halfstep::detail::xla {

/// Compiles the programs that are new, and runs them without waiting.
class Executor {
 public:
  using Arrays = std::vector<std::shared_ptr<DeviceArray>>;

  Executor(int device_count, Log log);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  const Devices& devices() const { return *devices_; }
  /// `what` says what the program is for, and is called only if it is new.
  std::shared_ptr<const Executable> executable_for(const Program& program, const std::function<std::string()>& what);
  /// With `reports_fault`, the last output is a Fault.
  Arrays run(const std::shared_ptr<const Executable>& executable, const Arrays& inputs, Index outputs,
             bool reports_fault);
  void wait();
  /// That of the programs which have ended.
  Fault& fault();

  /// Is shown each program's text before it is compiled.
  std::function<void(const std::string& text)> on_compile;

 private:
  struct Running {
    std::shared_ptr<const Executable> executable;
    std::vector<Event> events;
    Arrays inputs, outputs;  ///< Destroying one that is in use would wait for the program.
    Fault fault = Fault::none;
  };

  std::shared_ptr<const Executable> compile(const Program& program, const std::string& what);
  void finish_oldest();

  std::shared_ptr<const Devices> devices_;
  Log log_;
  std::deque<Running> running_;
  Fault fault_ = Fault::none;
  Index compilations_ = 0;
  std::set<std::uint64_t> outlines_;
};

}  // namespace halfstep::detail::xla

#ifndef HALFSTEP_SEPARATE_XLA
#include <halfstep/xla/executor.ipp>
#endif
