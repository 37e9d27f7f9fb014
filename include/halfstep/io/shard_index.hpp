#pragma once

#include <halfstep/io/file.hpp>
#include <halfstep/io/json.hpp>
#include <halfstep/io/model_files.hpp>
#include <halfstep/tensor/error.hpp>

#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace halfstep::detail {

/// Which file holds each tensor of a sharded model.
struct ShardIndex {
  std::map<std::string, std::string> shard_of_tensor;
  std::set<std::string> shards;
};

inline ShardIndex read_shard_index(const std::filesystem::path& file) {
  const Json json = read_json(file);
  const JsonView map = JsonView(json, file.string())["weight_map"];
  ShardIndex index;
  for (const auto& member : map.object()) {
    const std::string shard = map[member.first].string();
    if (!is_plain_file_name(shard)) {
      fail(map[member.first].place(), ": the shard \"", shard, "\" is not the name of a file beside the index");
    }
    index.shard_of_tensor.emplace(member.first, shard);
    index.shards.insert(shard);
  }
  if (index.shards.empty()) fail(map.place(), ": no tensors are listed");
  return index;
}

}  // namespace halfstep::detail
