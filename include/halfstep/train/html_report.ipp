#pragma once

#include <halfstep/io/strings.hpp>
#include <halfstep/numeric/scalar_math.hpp>
#include <halfstep/train/html_report.hpp>

#include <algorithm>

namespace halfstep::detail {

HALFSTEP_FILES_INLINE std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : printable(text))
    html += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : c == '"' ? "&quot;" : std::string(1, c);
  return html;
}

HALFSTEP_FILES_INLINE void Curve::add(Index step, double value) {
  if (!math::is_finite(value)) return;
  last_ = value;
  if (points_.size() == 1024 && points_.back().count == together_) {
    for (std::size_t i = 0; i < 512; ++i)
      points_[i] = {points_[2 * i].steps + points_[2 * i + 1].steps, points_[2 * i].values + points_[2 * i + 1].values,
                    2 * together_};
    points_.resize(512);
    together_ *= 2;
  }
  if (points_.empty() || points_.back().count == together_) points_.emplace_back();
  points_.back().steps += static_cast<double>(step);
  points_.back().values += value;
  ++points_.back().count;
}

HALFSTEP_FILES_INLINE std::string Curve::figure(const std::string& title) const {
  if (points_.empty()) return "";
  double low = last_, high = last_;
  for (const Point& point : points_) {
    low = std::min(low, point.y());
    high = std::max(high, point.y());
  }
  const double first = points_.front().x(), last = points_.back().x();
  const auto place = [](double value, double from, double to, double start, double length) {
    return printed("%.1f", start + length * (to > from ? (value - from) / (to - from) : 0.5));
  };
  std::string line, dots;
  for (const Point& point : points_) {
    const std::string x = place(point.x(), first, last, 70, 280), y = place(point.y(), low, high, 150, -140);
    line += message(x, ",", y, " ");
    if (points_.size() <= 40) dots += message("<circle cx='", x, "' cy='", y, "' r='2.5'/>");
  }
  return message("<figure><figcaption>", escaped(title), " <b>", printed("%.4g", last_),
                 "</b></figcaption><svg viewBox='0 0 360 175' role='img'>",
                 "<path d='M70 10H350M70 80H350M70 150H350'/><polyline points='", line, "'/>", dots,
                 "<g text-anchor='end'><text x='64' y='14'>", high > low ? printed("%.4g", high) : "",
                 "</text><text x='64' y='84'>", printed("%.4g", (low + high) / 2), "</text><text x='64' y='154'>",
                 high > low ? printed("%.4g", low) : "", "</text><text x='350' y='170'>", printed("%.0f", last),
                 "</text></g><text x='70' y='170'>step ", printed("%.0f", first), "</text></svg></figure>\n");
}

HALFSTEP_FILES_INLINE Curve& HtmlReport::curve(const std::string& name) {
  const auto found = std::find_if(curves.begin(), curves.end(), [&](const auto& entry) { return entry.first == name; });
  return found != curves.end() ? found->second : curves.emplace_back(name, Curve{}).second;
}

[[gnu::cold]] HALFSTEP_FILES_INLINE std::string HtmlReport::page() const {
  std::string html = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Training report</title><style>
:root { color-scheme: light dark; --line: #3b82c4; --faint: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em }
.curves { display: grid; grid-template-columns: repeat(auto-fill, minmax(19em, 1fr)); gap: 1.5em }
figure { margin: 0 } text { font-size: 11px; fill: currentColor } path { stroke: var(--faint) }
polyline { fill: none; stroke: var(--line); stroke-width: 1.5 } circle { fill: var(--line) }
.notice { border-left: 4px solid #d9822b; padding: .3em .8em; white-space: pre-wrap } .error { border-color: #d33 }
.table { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .2em .8em; border-bottom: 1px solid var(--faint); text-align: right }
td:nth-child(-n+2), th:nth-child(-n+2) { text-align: left }
td:nth-child(n+3) { white-space: nowrap }
section :is(td, th):nth-child(n) { text-align: left; vertical-align: top; white-space: normal; overflow-wrap: break-word }
</style></head><body><h1>Training report</h1>
)";
  html += "<p>" + escaped(status) + "</p>\n";
  if (!error.empty()) html += "<p class='notice error'>Error: " + escaped(error) + "</p>\n";
  for (const std::string& warning : warnings) html += "<p class='notice'>Warning: " + escaped(warning) + "</p>\n";
  for (const Section& section : sections)
    html += "<section><h2>" + escaped(section.title) + "</h2>" + table(section.rows) + "</section>\n";
  if (!curves.empty()) html += "<h2>Curves</h2><div class='curves'>\n";
  for (const auto& [name, values] : curves) html += values.figure(name);
  if (!curves.empty()) html += "</div>\n";
  if (!confusions.empty())
    html += "<h2>Most confused classes</h2>" +
            (confusions.size() > 1 ? table(confusions) : "<p>Every prediction is right.</p>\n");
  if (audit) {
    html += message("<h2>Precision audit</h2><p>", escaped(audit->precision), " against fp32, at a loss scale of ",
                    audit->scale, ". Headroom is how many times the largest value could double.</p>\n");
    for (const std::string& line : audit->advice) html += "<p class='notice'>Advice: " + escaped(line) + "</p>\n";
    html += table(table_of(*audit));
  }
  return html + "</body></html>\n";
}

HALFSTEP_FILES_INLINE std::string HtmlReport::table(const Table& rows) {
  std::string html = "<div class='table'><table>\n";
  for (const auto& row : rows) {
    const char* tag = &row == rows.data() ? "th" : "td";
    html += "<tr>";
    for (const std::string& cell : row) html += message("<", tag, ">", escaped(cell), "</", tag, ">");
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

}  // namespace halfstep::detail
