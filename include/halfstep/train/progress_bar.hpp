#pragma once

#include <halfstep/train/progress.hpp>

#include <cstdio>
#include <string>

namespace halfstep {

/// For `ProgressBar`.
struct ProgressBarOptions {
  std::FILE* file = stderr;
  /// In a log, the least time between two lines.
  double log_seconds = 10;
};

/// A Trainer callback. On a terminal it redraws one line; anywhere else it writes plain lines.
class ProgressBar {
 public:
  explicit ProgressBar(const ProgressBarOptions& options = {});

  void on_report(const Progress& p);

  void on_start(const Progress& p) { last_line_ = p.seconds; }

  void on_evaluation(const Progress& p);

  void on_epoch(const Progress& p) { summarize(p, "epoch " + fraction(p.epoch, p.epochs)); }

 private:
  void summarize(const Progress& p, const std::string& title);

  static std::string fraction(Index part, Index whole) { return std::to_string(part) + "/" + std::to_string(whole); }

  static std::string clock(double seconds);

  ProgressBarOptions options_;
  bool terminal_;
  double last_line_ = 0;
};

}  // namespace halfstep

#ifndef HALFSTEP_SEPARATE_CORE
#include <halfstep/train/progress_bar.ipp>
#endif
