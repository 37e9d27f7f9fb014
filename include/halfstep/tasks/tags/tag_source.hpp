#pragma once

#include <halfstep/io/json_rows.hpp>
#include <halfstep/io/parquet_rows.hpp>
#include <halfstep/io/text_file.hpp>
#include <halfstep/tasks/records.hpp>
#include <halfstep/tasks/spooled_source.hpp>
#include <halfstep/tasks/tags/conll_file.hpp>
#include <halfstep/tasks/tags/sentence_table.hpp>
#include <halfstep/tasks/tally.hpp>

namespace halfstep::detail::tasks::tag_task {

/// Sentences from files or from memory.
class TagSource final : public SpooledSource<Sentence> {
 public:
  static constexpr std::size_t max_types = 1000;

  TagSource(const std::vector<std::string>& paths, const TokenTaggingOptions& options, bool has_labels)
      : SpooledSource(has_labels, options.split_by) {
    inputs = expand_paths(paths);
    Tally faults;
    SkipSentence skip;
    // Each sentence that is to be predicted must get its line.
    if (options.skip_faulty && labelled) skip = [&](std::string_view fault) { faults.add(fault); };
    for (const std::filesystem::path& path : inputs) read(path, options, skip);
    faults.report(options.log, "Sentences left out");
    skipped = faults.count();
    require(size() > 0, paths[0], paths.size() > 1 ? " and the others have" : " has", " no sentences to use");
  }

  TagSource(const std::vector<Sentence>& sentences, bool has_labels) : SpooledSource(has_labels, "") {
    for (const Sentence& sentence : sentences) note(sentence);
  }

  /// With how many entities each has.
  std::map<std::string, Index> types;

 private:
  /// Below a header. The last line may be cut short.
  static bool has_one_tag_on_each_line(std::string_view start) {
    std::istringstream lines{std::string(start.substr(0, start.rfind('\n')))};
    std::string line;
    std::getline(lines, line);
    bool has_any = false;
    while (std::getline(lines, line)) {
      const std::string_view own = trim(line);
      const std::string_view last = own.substr(own.rfind('\t') + 1);
      if (!own.empty() && (last.find(' ') != std::string_view::npos || !parse_tag(last))) return false;
      has_any = has_any || !own.empty();
    }
    return has_any;
  }

  /// Its name says so, or its first line does.
  static bool is_table(const DataFile& text, const TokenTaggingOptions& options) {
    const std::string name = ascii_lowercase(std::filesystem::path(text.name()).filename().string());
    if (!options.columns.empty() || options.delimiter != '\0' || name.ends_with(".csv") || name.ends_with(".csv.gz"))
      return true;
    const std::string start = text.read(0, 4096);
    const std::string_view content = trim(without_byte_order_mark(start));
    const std::string first_line = ascii_lowercase(content.substr(0, content.find_first_of("\r\n")));
    // A CoNLL file may start with the word { or "text", but then has a tag beside it.
    const std::size_t blank = first_line.find_last_of(" \t");
    if (blank != std::string::npos && parse_tag(content.substr(blank + 1, first_line.size() - blank - 1))) return false;
    if (starts_as_json_rows(content)) return true;
    const auto has_column = [&](const std::string& column) {
      return !column.empty() &&
             ("\t" + first_line + "\t").find("\t" + ascii_lowercase(column) + "\t") != std::string::npos;
    };
    if (std::any_of(sentence_names.begin(), sentence_names.end(), has_column)) return true;
    return (has_column("tokens") && !has_one_tag_on_each_line(content)) || has_column(options.text_column) ||
           (name.find(".tsv") != std::string::npos && has_column("text"));
  }

  void read(const std::filesystem::path& path, TokenTaggingOptions options, const SkipSentence& skip) {
    const Spools spools;
    DataFile file = unpack_if_compressed({path, spools.data}, spools.data);
    require(file.size() == 0 || !holds_records(file), file.name(), " holds TFRecords, which this task does not read");
    const bool parquet = is_parquet(file);
    if (!parquet) file = as_utf8(file, std::exchange(options.encoding, ""), spools.data);
    const TakeSentence take = [&](const Sentence& sentence) { note(sentence); };
    if (parquet || is_table(file, options)) {
      const SentenceTable table(file, spools, options, labelled, skip);
      table.note_other_columns(options, other_columns);
      return table.for_each(skip, take);
    }
    const ConllFile conll(file, options, labelled);
    options.log(conll.description());
    conll.for_each(skip, take);
  }

  void note(const Sentence& sentence) {
    for (const Chunk& chunk : sentence.chunks()) ++types[chunk.type];
    require(types.size() <= max_types, sentence.place, ": there are more than ", max_types,
            " types of entity; check --tag-column");
    add(sentence);
  }

  /// A sentence counts under its rarest type.
  SplitKey usual_key(const Sentence& sentence) const override {
    auto rarest = types.end();
    for (const Chunk& chunk : sentence.chunks()) {
      const auto own = types.find(chunk.type);
      if (rarest == types.end() || own->second < rarest->second) rarest = own;
    }
    return {.group = sentence.identity(), .stratum = static_cast<std::uint32_t>(std::distance(types.begin(), rarest))};
  }
};

}  // namespace halfstep::detail::tasks::tag_task
