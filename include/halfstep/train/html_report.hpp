#pragma once

#include <halfstep/train/audit_report.hpp>

#include <optional>

namespace halfstep::detail {

/// A figure over the steps. Neighbours are averaged as it grows, so that it stays small.
class Curve {
 public:
  void add(Index step, double value);

  std::string figure(const std::string& title) const;

 private:
  struct Point {
    double steps = 0, values = 0, count = 0;

    double x() const { return steps / count; }
    double y() const { return values / count; }
  };

  std::vector<Point> points_;
  double together_ = 1, last_ = 0;
};

/// One page that needs nothing else: no script, font or image.
struct HtmlReport {
  using Table = std::vector<std::vector<std::string>>;
  struct Section {
    std::string title;
    Table rows;  ///< The first is the header.
  };

  std::string status, error;
  std::vector<Section> sections;  ///< They come ahead of the curves.
  std::vector<std::string> warnings;
  std::vector<std::pair<std::string, Curve>> curves;
  Table confusions;
  std::optional<Audit> audit;

  Curve& curve(const std::string& name);

  std::string page() const;

 private:
  static std::string table(const Table& rows);
};

}  // namespace halfstep::detail

#ifndef HALFSTEP_SEPARATE_FILES
#include <halfstep/train/html_report.ipp>
#endif
