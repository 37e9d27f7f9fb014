#pragma once

#include <halfstep/data/read_ahead.hpp>
#include <unordered_map>

#include "../support/fingerprint.hpp"
#include "folders.hpp"
#include "listings.hpp"

namespace classify_images {

/// Calls `take` with make(0) to make(count - 1) in turn, while other threads make the next ones.
template <class Make, class Take>
void in_background(hs::Index count, int threads, const Make& make, const Take& take) {
  using Item = decltype(make(count));
  hs::detail::ReadAhead ahead(count, threads > 0 ? threads : hs::detail::available_threads(),
                              [&](hs::Index number) { return std::make_shared<Item>(make(number)); });
  for (hs::Index number = 0; number < count; ++number) take(number, *std::static_pointer_cast<Item>(ahead.next()));
}

enum class Purpose { training, validation, prediction };

/// The usable examples of several sources. They stay on disk, and threads may fetch any.
class ImageSet {
 public:
  ImageSet(const std::vector<std::string>& paths, const Flags& flags, Purpose purpose) {
    const bool labelled = purpose != Purpose::prediction;
    Tally faults;
    // Each image that is to be predicted must get its line.
    std::function<void(std::string_view)> skip;
    if (flags.skip_faulty && labelled) skip = [&](std::string_view fault) { faults.add(std::string(fault)); };
    open(paths, flags, labelled, skip);
    check(flags, purpose, skip);
    if ((skipped = faults.count) > 0) say("Images left out: " + faults.text());
    if (!paths.empty() && size() == 0)
      throw hs::Error(paths[0] + (paths.size() > 1 ? " and the others have" : " has") + " no images to use");
  }

  hs::Index size() const { return std::ssize(entries_); }
  Example operator[](hs::Index row) const { return (*sources_)[entries_[row].source].example(entries_[row].number); }
  const std::string& label(hs::Index row) const { return *entries_[row].label; }
  /// How often each label occurs.
  const std::unordered_map<std::string, hs::Index>& spellings() const { return *spellings_; }

  /// Moves a random share into the result.
  ImageSet hold_out(double share, std::uint64_t seed) {
    const hs::Index count = std::lround(share * static_cast<double>(size()));
    if (count == 0 || count == size())
      throw hs::Error("--valid-fraction leaves no images on one side of " + std::to_string(size()));
    const std::vector<hs::Index> order = hs::shuffled_order(size(), seed, -2);
    const std::vector<Entry> all = std::exchange(entries_, {});
    ImageSet held = *this;
    held.skipped = 0;
    for (std::size_t row = 0; row < all.size(); ++row) (order[row] < count ? held : *this).entries_.push_back(all[row]);
    return held;
  }

  hs::Index skipped = 0;
  bool has_listing = false;
  Fingerprint fingerprint;  ///< Of the labels, the names and the sizes in bytes.

 private:
  struct Entry {
    std::uint32_t source, number;
    const std::string* label = nullptr;
  };

  void open(const std::vector<std::string>& paths, const Flags& flags, bool labelled,
            const std::function<void(std::string_view)>& skip) {
    const hs::detail::Spools spools;
    std::string said;
    for (const std::string& path : paths) {
      if (auto images = hs::detail::is_folder(path) ? images_in(path) : std::vector<std::string>{}; !images.empty()) {
        sources_->push_back(folder_source(path, std::move(images), labelled));
        continue;
      }
      for (const auto& file : hs::detail::expand_paths({path})) {
        has_listing = has_listing || !is_image(file);
        sources_->push_back(is_image(file) ? folder_source(file.parent_path(), {file.filename().string()}, labelled)
                                           : listing_source(file, spools, flags, labelled, skip, said));
      }
    }
    for (std::uint32_t source = 0; source < sources_->size(); ++source) {
      for (std::uint32_t number = 0; number < (*sources_)[source].size; ++number) entries_.push_back({source, number});
    }
  }

  /// Images are decoded at the start, so that a damaged one does not end a run halfway, unless that would take longer
  /// than the run, or has been done.
  bool decodes_first(const Flags& flags, Purpose purpose) const {
    if (flags.train.empty()) return false;
    if (size() <= 10'000) return true;
    const bool glimpse = purpose == Purpose::training && flags.max_steps > 0 && flags.max_steps < size() / flags.batch;
    const bool wanted =
        !glimpse && !(flags.resume && hs::detail::is_folder(std::filesystem::path(flags.output) / "checkpoints"));
    if (wanted) say(hs::detail::message("Checking that all ", size(), " images can be decoded"));
    return wanted;
  }

  /// As is a drawing that lies all in the alpha channel, which is dropped.
  static bool is_blank(const hs::Image& image) {
    return image.rgb.size() > 3 && std::equal(image.rgb.begin() + 3, image.rgb.end(), image.rgb.begin());
  }

  void check(const Flags& flags, Purpose purpose, const std::function<void(std::string_view)>& skip) {
    const bool decodes = !flags.plan && (skip || decodes_first(flags, purpose));
    const hs::Index together = decodes ? 16 : 1024;
    struct Checked {
      std::string label, fault, id{};
      hs::Index bytes = 0;
      bool blank = false;
    };
    const auto examine = [&](hs::Index row) -> Checked {
      try {
        const Example example = (*this)[row];
        // In validation, that stands for an image of none of the classes.
        hs::detail::require(purpose != Purpose::training || !example.label.empty(), example.name(),
                            ": the label is empty");
        const bool blank =
            (decodes || (!example.file.empty() && !hs::detail::is_file(example.file))) && is_blank(example.decode());
        return {example.label, "", example.id.value_or(""),
                static_cast<hs::Index>(example.file.empty() ? example.bytes.size()
                                                            : std::filesystem::file_size(example.file)),
                blank};
      } catch (const hs::Error& error) {
        return {"", error.what()};
      }
    };
    const auto examine_part = [&](hs::Index part) {
      std::vector<Checked> results;
      for (hs::Index row = part * together; row < std::min(size(), (part + 1) * together); ++row)
        results.push_back(examine(row));
      return results;
    };
    std::vector<Entry> usable;
    Tally blanks;
    in_background(hs::detail::ceil_div(size(), together), flags.threads, examine_part,
                  [&](hs::Index part, const std::vector<Checked>& results) {
                    for (hs::Index i = 0; i < std::ssize(results); ++i) {
                      if (!results[i].fault.empty()) {
                        skip ? skip(results[i].fault) : throw hs::Error(results[i].fault);
                        continue;
                      }
                      auto& [label, count] = *spellings_->try_emplace(results[i].label).first;
                      ++count;
                      if (results[i].blank) blanks.add((*this)[part * together + i].name());
                      fingerprint.add(label, results[i].id, results[i].bytes);
                      usable.emplace_back(entries_[part * together + i]).label = &label;
                    }
                  });
    if (blanks.count > 0)
      say("warning: images that have a single colour, once transparency is dropped: " + blanks.text());
    entries_ = std::move(usable);
  }

  // What is held out shares these.
  std::shared_ptr<std::vector<Source>> sources_ = std::make_shared<std::vector<Source>>();
  std::shared_ptr<std::unordered_map<std::string, hs::Index>> spellings_ =
      std::make_shared<std::unordered_map<std::string, hs::Index>>();
  std::vector<Entry> entries_;
};

}  // namespace classify_images
