#pragma once

#include <halfstep/io/spool.hpp>
#include <halfstep/numeric/config.hpp>

#include <functional>
#include <optional>
#include <type_traits>

// Examples that wait to be scored. Beyond what a Spool holds in memory, they wait on disk.
namespace halfstep::detail::tasks {

template <class T>
concept Plain = std::is_trivially_copyable_v<T>;

/// Packs values into bytes that only this process reads. A struct that is not plain has a static `fields`.
class Packer {
 public:
  void operator()(const auto&... values) { (put(values), ...); }

  std::string bytes;

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (Plain<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else if constexpr (requires { requires Plain<typename T::value_type>; }) {
      put(value.size());
      bytes.append(reinterpret_cast<const char*>(value.data()), value.size() * sizeof value[0]);
    } else if constexpr (requires { value.size(); }) {
      put(value.size());
      for (const auto& element : value) put(element);
    } else {
      T::fields(*this, value);
    }
  }
};

/// Reads what a Packer has written, in the same order.
class Unpacker {
 public:
  explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

  void operator()(auto&... values) { (get(values), ...); }
  bool is_empty() const { return rest_.empty(); }

 private:
  template <class T>
  void get(T& value) {
    if constexpr (Plain<T>) {
      copy_to(&value, sizeof value);
    } else if constexpr (requires { value.has_value(); }) {
      if (next<bool>()) get(value.emplace());
    } else if constexpr (requires { requires Plain<typename T::value_type>; }) {
      value.resize(next<std::size_t>());
      copy_to(value.data(), value.size() * sizeof value[0]);
    } else if constexpr (requires { value.size(); }) {
      value.resize(next<std::size_t>());
      for (auto& element : value) get(element);
    } else {
      T::fields(*this, value);
    }
  }

  template <class T>
  T next() {
    T value{};
    get(value);
    return value;
  }

  void copy_to(void* place, std::size_t count) { rest_.remove_prefix(rest_.copy(static_cast<char*>(place), count)); }

  std::string_view rest_;
};

/// Records that are appended, and then read in runs by any thread.
class RecordSpool {
 public:
  RecordSpool() { note_end(); }

  Index size() const { return static_cast<Index>(ends_.size() / sizeof(std::uint64_t)) - 1; }

  /// Returns the record's size in bytes.
  Index add(const auto&... values) {
    Packer packer;
    packer(values...);
    bytes_.append(packer.bytes);
    note_end();
    return std::ssize(packer.bytes);
  }

  /// `take` must unpack all of a record.
  void read(Index first, Index count, const std::function<void(Unpacker& record)>& take) const {
    const std::uint64_t start = end_of(first);
    std::string bytes(end_of(first + count) - start, '\0');
    bytes_.read(start, bytes);
    Unpacker records(bytes);
    for (Index i = 0; i < count; ++i) take(records);
  }

 private:
  void note_end() {
    const std::uint64_t end = bytes_.size();
    ends_.append({reinterpret_cast<const char*>(&end), sizeof end});
  }

  std::uint64_t end_of(Index records) const {
    std::uint64_t end = 0;
    ends_.read(records * sizeof end, {reinterpret_cast<char*>(&end), sizeof end});
    return end;
  }

  Spool bytes_{Spool::small_limit};
  Spool ends_{Spool::small_limit};
};

}  // namespace halfstep::detail::tasks
