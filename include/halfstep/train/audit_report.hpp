#pragma once

#include <halfstep/tensor/error.hpp>

#include <algorithm>
#include <cstdio>
#include <limits>
#include <vector>

namespace halfstep {

/// One op of a model, in a policy beside fp32. A figure that does not apply is NaN.
struct AuditedLayer {
  static constexpr double none = std::numeric_limits<double>::quiet_NaN();
  std::string layer;  ///< For an op without weights, the last layer before it.
  std::string op;
  /// Of the result and of its gradient, relative to fp32's in the Euclidean norm.
  double error = none, gradient_error = none;
  /// How many doublings would overflow the result, or its scaled gradient. Negative if it overflows now.
  double headroom = none, gradient_headroom = none;
  /// The share of the gradient's elements that are zero, and are not in fp32.
  double flushed = none;
  /// The share of the layer's weights that an AdamW step would not move, were it rounded to nearest.
  double lost_updates = none;
};

struct Audit {
  std::string precision{};
  double scale = 1;  ///< Of the loss.
  std::vector<AuditedLayer> layers{};
  std::vector<std::string> advice{};
  /// The layers that the advice says to keep in fp32.
  std::vector<std::string> fragile{};

  /// A table, and then the advice.
  std::string text() const;
};

namespace detail {

inline std::string printed(const char* format, double value) {
  char digits[400];
  std::snprintf(digits, sizeof digits, format, value);
  return value == value ? digits : "-";  // NOLINT(misc-redundant-expression): NaN
}

/// With a header.
inline std::vector<std::vector<std::string>> table_of(const Audit& audit) {
  std::vector<std::vector<std::string>> rows{
      {"layer", "op", "error", "headroom", "grad error", "grad headroom", "flushed", "updates lost"}};
  for (const AuditedLayer& l : audit.layers) {
    rows.push_back({l.layer, l.op, printed("%.1e", l.error), printed("%.1f", l.headroom),
                    printed("%.1e", l.gradient_error), printed("%.1f", l.gradient_headroom),
                    printed("%.1f%%", 100 * l.flushed), printed("%.1f%%", 100 * l.lost_updates)});
  }
  return rows;
}

}  // namespace detail

inline std::string Audit::text() const {
  const auto rows = detail::table_of(*this);
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines = detail::message("Audit of ", precision, " against fp32, at a loss scale of ", scale,
                                      ". Headroom is in doublings.");
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      lines += (i == 0 ? "\n" : "  ") + (i < 2 ? row[i] + gap : gap + row[i]);
    }
  }
  for (const std::string& line : advice) lines += "\nAdvice: " + line;
  return lines;
}

}  // namespace halfstep
