#pragma once

#include <halfstep/numeric/config.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

namespace halfstep::detail {

/// SHA-1 or SHA-256 (FIPS 180-4), by which the hub names its files. libcurl does not offer its own.
class Sha {
 public:
  enum class Kind { sha1, sha256 };

  explicit Sha(Kind kind) : kind_(kind) {
    if (kind == Kind::sha1) state_ = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
  }

  void add(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::size_t used = length_ % block_.size();
      const std::size_t taken = bytes.copy(block_.data() + used, block_.size() - used);
      bytes.remove_prefix(taken);
      length_ += taken;
      if (length_ % block_.size() == 0) compress();
    }
  }

  /// The hash of all that has been added, in lower case.
  std::string hex() const {
    Sha padded = *this;
    std::string padding = '\x80' + std::string((119 - length_ % 64) % 64, '\0');
    for (int shift = 56; shift >= 0; shift -= 8) padding += static_cast<char>(length_ * 8 >> shift);
    padded.add(padding);
    std::string digits;
    for (std::size_t i = 0; i < (kind_ == Kind::sha1 ? 40 : 64); ++i)
      digits += "0123456789abcdef"[padded.state_[i / 8] >> (28 - 4 * (i % 8)) & 15];
    return digits;
  }

 private:
  using Word = std::uint32_t;
  using State = std::array<Word, 8>;

  /// Weights run to gigabytes, and in a debug build std::rotr is two calls.
  static HALFSTEP_INLINE Word rotr(Word x, int bits) { return x >> bits | x << (32 - bits); }

  void compress() {
    Word w[80];
    const auto* bytes = reinterpret_cast<const unsigned char*>(block_.data());
    for (int i = 0; i < 16; ++i, bytes += 4)
      w[i] = Word{bytes[0]} << 24 | Word{bytes[1]} << 16 | Word{bytes[2]} << 8 | bytes[3];
    const State change = kind_ == Kind::sha1 ? sha1_rounds(w) : sha256_rounds(w);
    for (std::size_t i = 0; i < state_.size(); ++i) state_[i] += change[i];
  }

  State sha1_rounds(Word* w) const {
    for (int i = 16; i < 80; ++i) w[i] = std::rotl(w[i - 3] ^ w[i - 8] ^ w[i - 14] ^ w[i - 16], 1);
    State v = state_;
    for (int i = 0; i < 80; ++i) {
      const auto [a, b, c, d, e, f, g, h] = v;
      const Word mixed = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                         : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                         : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                  : (b ^ c ^ d) + 0xca62c1d6;
      v = {std::rotl(a, 5) + mixed + e + w[i], a, std::rotl(b, 30), c, d};
    }
    return v;
  }

  State sha256_rounds(Word* w) const {
    static constexpr Word constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
    for (int i = 16; i < 64; ++i) {
      const Word early = rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ w[i - 15] >> 3;
      const Word late = rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ w[i - 2] >> 10;
      w[i] = w[i - 16] + early + w[i - 7] + late;
    }
    auto [a, b, c, d, e, f, g, h] = state_;
    for (int i = 0; i < 64; ++i) {
      const Word first = h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + constants[i] + w[i];
      const Word second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      h = g;
      g = f;
      f = e;
      e = d + first;
      d = c;
      c = b;
      b = a;
      a = first + second;
    }
    return {a, b, c, d, e, f, g, h};
  }

  Kind kind_;
  State state_{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
  std::array<char, 64> block_{};
  std::uint64_t length_ = 0;
};

}  // namespace halfstep::detail
