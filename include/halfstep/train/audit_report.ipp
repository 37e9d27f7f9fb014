#pragma once

#include <halfstep/train/audit_report.hpp>

#include <algorithm>
#include <cstdio>

namespace halfstep::detail {

HALFSTEP_CORE_INLINE std::string printed(const char* format, double value) {
  char digits[400];
  std::snprintf(digits, sizeof digits, format, value);
  return value == value ? digits : "-";  // NOLINT(misc-redundant-expression): NaN
}

HALFSTEP_CORE_INLINE std::vector<std::vector<std::string>> table_of(const Audit& audit) {
  std::vector<std::vector<std::string>> rows{
      {"layer", "op", "error", "headroom", "grad error", "grad headroom", "flushed", "updates lost"}};
  for (const AuditedLayer& l : audit.layers) {
    rows.push_back({l.layer, l.op, printed("%.1e", l.error), printed("%.1f", l.headroom),
                    printed("%.1e", l.gradient_error), printed("%.1f", l.gradient_headroom),
                    printed("%.1f%%", 100 * l.flushed), printed("%.1f%%", 100 * l.lost_updates)});
  }
  return rows;
}

}  // namespace halfstep::detail

namespace halfstep {

HALFSTEP_CORE_INLINE std::string Audit::text() const {
  const auto rows = detail::table_of(*this);
  std::vector<std::size_t> widths(rows[0].size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string lines = detail::message("Audit of ", precision, " against fp32, at a loss scale of ", scale, ".");
  for (const std::string& line : advice) lines += "\nAdvice: " + line;
  lines += "\nHeadroom is how many times the largest value could double before it overflows.";
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string gap(widths[i] - row[i].size(), ' ');
      lines += (i == 0 ? "\n" : "  ") + (i < 2 ? row[i] + gap : gap + row[i]);
    }
  }
  return lines;
}

}  // namespace halfstep
