#pragma once

#include <halfstep/text/pair_table.hpp>
#include <halfstep/text/unicode.hpp>
#include <halfstep/text/vocabulary.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace halfstep::detail {

/// Byte-pair encoding: starts from a word's characters, and joins neighbours in the order of a list of merges.
class Bpe {
 public:
  struct Scratch {
    struct Symbol {
      std::int32_t id;  ///< Negative once it has joined its left neighbour.
      std::int32_t previous, next;
      std::size_t end;
    };
    std::vector<Symbol> symbols;
    /// A heap, so that a long word takes n log n steps. The high half is a rank, and the low half a left symbol.
    std::vector<std::uint64_t> queue;
  };

  Vocabulary vocabulary;
  std::optional<std::int32_t> unknown_id;  ///< Without one, a character that the vocabulary lacks is dropped.
  bool fuse_unknown = false;
  /// The tokens <0x00> to <0xFF>, if a character that the vocabulary lacks is spelled by its bytes.
  std::vector<std::int32_t> byte_ids;
  bool ignore_merges = false;  ///< For a word that is in the vocabulary.

  /// Each merge comes after those that were added before.
  void add_merge(std::int32_t left, std::int32_t right, std::int32_t result) {
    table_.insert(left, right, {}) = {static_cast<std::int32_t>(merges_.size()), result};
    merges_.emplace_back(left, right);
  }

  const std::vector<std::pair<std::int32_t, std::int32_t>>& merges() const { return merges_; }

  void encode(std::string_view word, std::vector<Piece>& pieces, Scratch& scratch) const {
    if (const auto whole = ignore_merges ? vocabulary.find(word) : std::nullopt) {
      return pieces.push_back({*whole, word.size()});
    }
    spell(word, scratch.symbols);
    merge(scratch);
    for (const Scratch::Symbol& symbol : scratch.symbols) {
      if (symbol.id >= 0) pieces.push_back({symbol.id, symbol.end});
    }
  }

 private:
  struct Merge {
    std::int32_t rank = 0, result = 0;
  };

  void spell(std::string_view word, std::vector<Scratch::Symbol>& symbols) const {
    symbols.clear();
    const auto append = [&](std::int32_t id, std::size_t end) {
      const auto index = static_cast<std::int32_t>(symbols.size());
      symbols.push_back({id, index - 1, index + 1, end});
    };
    bool after_unknown = false;
    // As in the `tokenizers` library, ends do not count dropped characters.
    for (std::size_t at = 0, end = 0; at < word.size();) {
      const std::size_t start = at;
      unicode::next(word, at);
      const auto id = vocabulary.find(word.substr(start, at - start));
      if (!id && !byte_ids.empty()) {
        for (const char byte : word.substr(start, at - start))
          append(byte_ids[static_cast<unsigned char>(byte)], ++end);
        continue;
      }
      if (!id && !unknown_id) continue;
      end += at - start;
      if (!id && after_unknown && fuse_unknown) {
        symbols.back().end = end;
      } else {
        append(id ? *id : *unknown_id, end);
      }
      after_unknown = !id;
    }
    if (!symbols.empty()) symbols.back().next = -1;
  }

  void merge(Scratch& scratch) const {
    Scratch::Symbol* symbols = scratch.symbols.data();
    std::vector<std::uint64_t>& queue = scratch.queue;
    const auto merge_at = [&](std::int32_t left) {
      const bool has_pair = left >= 0 && symbols[left].id >= 0 && symbols[left].next >= 0;
      return has_pair ? table_.find(symbols[left].id, symbols[symbols[left].next].id) : nullptr;
    };
    const auto offer = [&](std::int32_t left) {
      const Merge* found = merge_at(left);
      if (found == nullptr) return;
      queue.push_back(static_cast<std::uint64_t>(found->rank) << 32 | static_cast<std::uint32_t>(left));
      std::push_heap(queue.begin(), queue.end(), std::greater<>());
    };
    for (std::int32_t left = 0; left + 1 < std::ssize(scratch.symbols); ++left) offer(left);
    while (!queue.empty()) {
      std::pop_heap(queue.begin(), queue.end(), std::greater<>());
      const auto rank = static_cast<std::int32_t>(queue.back() >> 32);
      const auto left = static_cast<std::int32_t>(queue.back() & 0xFFFFFFFFU);
      queue.pop_back();
      const Merge* found = merge_at(left);
      if (found == nullptr || found->rank != rank) continue;  // A neighbour has changed since the offer.
      Scratch::Symbol& right = symbols[symbols[left].next];
      symbols[left] = {found->result, symbols[left].previous, right.next, right.end};
      if (right.next >= 0) symbols[right.next].previous = left;
      right.id = -1;
      offer(symbols[left].previous);
      offer(left);
    }
  }

  PairTable<Merge> table_;
  std::vector<std::pair<std::int32_t, std::int32_t>> merges_;
};

}  // namespace halfstep::detail
