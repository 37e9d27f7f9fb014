#pragma once

#include <halfstep/io/tf_example.hpp>

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include <algorithm>

// TfExample to and from a protocol buffer.
namespace halfstep::detail {

/// Calls f(reader) on each field of a message that has this number and a length.
template <class F>
void for_each_part(protozero::pbf_reader message, protozero::pbf_tag_type number, const F& f) {
  while (message.next(number, protozero::pbf_wire_type::length_delimited)) f(message);
}

/// Numbers may come packed or singly.
template <class List>
void append_values(protozero::pbf_reader list, TfExample::Feature& feature) {
  using Wire = protozero::pbf_wire_type;
  List& values = std::holds_alternative<List>(feature) ? std::get<List>(feature) : feature.emplace<List>();
  while (list.next(1)) {
    const bool packed = list.wire_type() == Wire::length_delimited;
    if constexpr (std::is_same_v<List, TfExample::Bytes>) {
      require(packed, "a list of bytes holds a number");
      values.push_back(list.get_string());
    } else if constexpr (std::is_same_v<List, TfExample::Floats>) {
      require(packed || list.wire_type() == Wire::fixed32, "a list of floats holds something else");
      if (!packed) values.push_back(list.get_float());
      const auto bytes = packed ? list.get_view() : protozero::data_view("", 0);
      require(bytes.size() % sizeof(float) == 0, "a list of floats ends inside one");
      values.resize(values.size() + bytes.size() / sizeof(float));
      std::copy_n(bytes.data(), bytes.size(), reinterpret_cast<char*>(values.data() + values.size()) - bytes.size());
    } else {
      require(packed || list.wire_type() == Wire::varint, "a list of integers holds something else");
      if (!packed) values.push_back(list.get_int64());
      const auto bytes = packed ? list.get_view() : protozero::data_view("", 0);
      if (values.empty()) values.reserve(bytes.size());
      for (const char *at = bytes.data(), *end = at + bytes.size(); at != end;)
        values.push_back(static_cast<std::int64_t>(protozero::decode_varint(&at, end)));
    }
  }
}

inline TfExample parse_tf_example(std::string_view bytes) try {
  TfExample example;
  for_each_part({bytes.data(), bytes.size()}, 1, [&](protozero::pbf_reader& features) {
    for_each_part(features.get_message(), 1, [&](protozero::pbf_reader& entries) {
      const protozero::pbf_reader entry = entries.get_message();
      std::string name;
      TfExample::Feature feature;
      for_each_part(entry, 1, [&](protozero::pbf_reader& key) { name = key.get_string(); });
      for_each_part(entry, 2, [&](protozero::pbf_reader& value) {
        for (protozero::pbf_reader kind = value.get_message(); kind.next();) {
          if (kind.tag() > 3 || kind.wire_type() != protozero::pbf_wire_type::length_delimited) {
            kind.skip();
          } else if (kind.tag() == 1) {
            append_values<TfExample::Bytes>(kind.get_message(), feature);
          } else if (kind.tag() == 2) {
            append_values<TfExample::Floats>(kind.get_message(), feature);
          } else {
            append_values<TfExample::Integers>(kind.get_message(), feature);
          }
        }
      });
      example.features.insert_or_assign(std::move(name), std::move(feature));
      require(example.features.size() <= 65536, "it has more than 65536 features");
    });
  });
  return example;
} catch (const protozero::exception& error) {
  fail("it is not a tf.train.Example (", error.what(), ")");
}

inline std::string serialize(const TfExample& example) {
  std::string features, whole;
  for (const auto& [name, feature] : example.features) {
    // Each message is made by itself, since protozero would drop a nested one that is empty, and with it the kind.
    std::string list, value, entry;
    protozero::pbf_writer values(list);
    if (const auto* strings = std::get_if<TfExample::Bytes>(&feature)) {
      for (const std::string& bytes : *strings) values.add_bytes(1, bytes);
    } else if (const auto* floats = std::get_if<TfExample::Floats>(&feature)) {
      values.add_packed_float(1, floats->begin(), floats->end());
    } else {
      const auto& integers = std::get<TfExample::Integers>(feature);
      values.add_packed_int64(1, integers.begin(), integers.end());
    }
    protozero::pbf_writer(value).add_message(static_cast<protozero::pbf_tag_type>(feature.index() + 1), list);
    protozero::pbf_writer(entry).add_string(1, name);
    protozero::pbf_writer(entry).add_message(2, value);
    protozero::pbf_writer(features).add_message(1, entry);
  }
  protozero::pbf_writer(whole).add_message(1, features);
  return whole;
}

}  // namespace halfstep::detail
