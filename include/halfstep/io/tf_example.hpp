#pragma once

#include <halfstep/tensor/error.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace halfstep {

/// A `tf.train.Example`: named lists of bytes, floats or integers.
struct TfExample {
  using Bytes = std::vector<std::string>;
  using Floats = std::vector<float>;
  using Integers = std::vector<std::int64_t>;
  using Feature = std::variant<Bytes, Floats, Integers>;

  std::map<std::string, Feature, std::less<>> features{};

  /// A feature that is absent, or has values of another kind, is an error.
  const Bytes& bytes(std::string_view name) const { return get<Bytes>(name); }
  const Floats& floats(std::string_view name) const { return get<Floats>(name); }
  const Integers& integers(std::string_view name) const { return get<Integers>(name); }

  bool operator==(const TfExample&) const = default;

 private:
  template <class List>
  const List& get(std::string_view name) const {
    static const List none;
    constexpr const char* kinds[] = {"bytes", "floats", "integers"};
    const auto found = features.find(name);
    if (found == features.end()) {
      std::string names;
      for (const auto& feature : features) names += (names.empty() ? "\"" : ", \"") + feature.first + "\"";
      detail::fail("there is no feature \"", name, "\", only ", names.empty() ? "none" : names);
    }
    if (const List* list = std::get_if<List>(&found->second)) return *list;
    detail::require(std::visit([](const auto& list) { return list.empty(); }, found->second), "the feature \"", name,
                    "\" holds ", kinds[found->second.index()], ", not ", kinds[Feature(none).index()]);
    return none;
  }
};

}  // namespace halfstep
