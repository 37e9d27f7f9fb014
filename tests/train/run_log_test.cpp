#include <halfstep/io/data_file.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/tfrecord.hpp>
#include <halfstep/train/run_log.hpp>
#include <support/files.hpp>

namespace halfstep::test::run_log_cases {
namespace {

Progress after(Index first, Index last) {
  Progress progress{.steps = last, .total_steps = 5000, .examples = 8 * last, .seconds = static_cast<double>(last)};
  for (Index step = first; step <= last; ++step)
    progress.recent.push_back({step, 1 / static_cast<double>(step), 0.5, 1024,
                               step == 2 ? std::numeric_limits<double>::infinity() : 3, step == 2});
  return progress;
}

std::vector<detail::Json> lines_of(const std::filesystem::path& file) {
  std::vector<detail::Json> lines;
  std::istringstream text(read_file(file));
  for (std::string line; std::getline(text, line);) lines.push_back(detail::Json::parse(line));
  return lines;
}

}  // namespace

TEST_CASE("a resumed log has each step and warning once, though its run was killed in mid-line") {
  const TemporaryFolder folder;
  RunLog first(folder.path()), second(folder.path());
  first.on_start({});
  Progress warned = after(1, 3);
  warned.warnings = {"a \"quoted\" warning"};
  first.on_report(warned);
  first.add(3, {{"f\"1", 0.25}});
  first.on_report(after(4, 6));
  std::ofstream(folder / "log.jsonl", std::ios::app) << "{\"step\":7,\"ti";
  Progress resumed = after(1, 4);
  resumed.skipped_steps = 1;
  resumed.warnings = warned.warnings;
  second.on_start(resumed);
  second.on_report(after(5, 3000));
  second.on_end(after(3000, 3000));

  const auto lines = lines_of(folder / "log.jsonl");
  REQUIRE(lines.size() == 3002);
  CHECK((lines[1]["gradient_norm"].is_null() && lines[3]["warning"] == warned.warnings[0] &&
         lines[4]["metrics"]["f\"1"] == 0.25));
  CHECK((lines[6]["step"] == 5 && lines[6]["loss"] == 0.2 && lines[6]["skipped_steps"] == 1 &&
         lines[6]["examples_per_second"] == 8));
  const auto events = detail::expand_paths({(folder / "events.out.tfevents.*").string()});
  REQUIRE(events.size() == 2);
  CHECK((TfRecords({events[0].string()}).size() == 2 + 7 && TfRecords({events[1].string()}).size() == 2 + 2996));
  const std::string page = read_file(folder / "report.html");
  CHECK((page.find("a &quot;quoted&quot; warning") != std::string::npos && page.size() < 100'000));
}

TEST_CASE("labels and errors stay text in the report, which loads nothing") {
  const TemporaryFolder folder;
  RunLog log(folder.path());
  log.add(1, {{"<i>", 1}});
  log.set_predictions(std::vector{1, 1, 0, 1}, std::vector{0, 0, 0, -1}, {"<b>x</b>", "a&b"});
  log.set_audit({.precision = "fp16", .layers = {{"<script>", "linear"}}});
  log.write_report("<img src=x>");
  const std::string page = read_file(folder / "report.html");
  CHECK(page.find("<td>&lt;b&gt;x&lt;/b&gt;</td><td>a&amp;b</td><td>2</td><td>67%</td>") != std::string::npos);
  for (const char* markup : {"<i>", "<script", "<img", "<link", "://"})
    CHECK_MESSAGE(page.find(markup) == std::string::npos, markup);
}

}  // namespace halfstep::test::run_log_cases
