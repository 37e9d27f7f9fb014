#pragma once

#include <halfstep/tensor/error.hpp>

#include <openssl/evp.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace halfstep::detail {

struct RemoteFile {
  std::string commit;
  std::string etag;
  std::uint64_t size = 0;
  bool etag_is_the_hubs = true;  ///< The storage that the hub redirects to has etags of its own making.
};

class Digest {
 public:
  explicit Digest(const EVP_MD* algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    require(context_ && EVP_DigestInit_ex(context_.get(), algorithm, nullptr) == 1, "libcrypto cannot start a hash");
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  /// The hash in lower case. Nothing can be added afterwards.
  std::string finish() {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    EVP_DigestFinal_ex(context_.get(), bytes, &size);
    constexpr std::string_view digits = "0123456789abcdef";
    std::string text;
    for (unsigned i = 0; i < size; ++i) text += {digits[bytes[i] / 16U], digits[bytes[i] % 16U]};
    return text;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_;
};

/// Compares a file's bytes with its etag, if that is a hash: Git's for a small file, and SHA-256 for a large one.
class EtagCheck {
 public:
  explicit EtagCheck(const RemoteFile& remote) : etag_(remote.etag) {
    if (!remote.etag_is_the_hubs || etag_.find_first_not_of("0123456789abcdef") != std::string::npos) return;
    if (etag_.size() == 64) digests_.emplace_back(EVP_sha256());
    if (etag_.size() == 40) {
      digests_.emplace_back(EVP_sha1()).add("blob " + std::to_string(remote.size) + '\0');
      digests_.emplace_back(EVP_sha1());  // A mirror may hash the bare contents.
    }
  }

  bool has_hash() const { return !digests_.empty(); }

  void add(std::string_view bytes) {
    for (Digest& digest : digests_) digest.add(bytes);
  }

  /// To be asked once, after the last byte.
  bool passes() {
    return !has_hash() ||
           std::any_of(digests_.begin(), digests_.end(), [&](Digest& digest) { return digest.finish() == etag_; });
  }

 private:
  std::string etag_;
  std::vector<Digest> digests_;
};

}  // namespace halfstep::detail
