#pragma once

#include <halfstep/xla/recorder.hpp>

#include <algorithm>
#include <cstring>

// Between the host and the devices. Uploaded bytes stay on the host until a kernel reads them, which gives them a type.
namespace halfstep::detail::xla {

/// In place; see Array.
HALFSTEP_XLA_INLINE void convert_fields(std::span<std::byte> bytes, std::string_view fields, bool to_doubles) {
  for (std::size_t i = 0; i < bytes.size() / 8; ++i) {
    const char field = fields[i % fields.size()];
    if (field == 'd') continue;
    Index word = 0;
    std::memcpy(&word, &bytes[8 * i], sizeof word);
    if (to_doubles) {
      word = bit_cast<Index>(static_cast<double>(field == 'b' ? word & 1 : word));
    } else {
      word = static_cast<Index>(bit_cast<double>(word));
    }
    std::memcpy(&bytes[8 * i], &word, sizeof word);
  }
}

HALFSTEP_XLA_INLINE void Recorder::upload(void* to, const void* from, Index bytes) {
  const Place place = storage.locate(to);
  Block& block = place.block;
  auto position = clear(block, place.offset, bytes);
  std::memcpy(block.host_bytes() + place.offset, from, bytes);
  const auto is_host = [](const Piece& piece) { return piece.kind == Piece::Kind::host; };
  Piece piece{.offset = place.offset, .bytes = bytes, .kind = Piece::Kind::host};
  if (position != block.pieces.end() && is_host(*position) && position->offset == piece.end()) {
    piece.bytes += position->bytes;
    position = block.pieces.erase(position);
  }
  if (position != block.pieces.begin() && is_host(position[-1]) && position[-1].end() == piece.offset) {
    position[-1].bytes += piece.bytes;
  } else {
    block.pieces.insert(position, piece);
  }
}

HALFSTEP_XLA_INLINE void Recorder::zero(void* to, Index bytes) {
  const Place place = storage.locate(to);
  clear(place.block, place.offset, bytes);
  place.block.drop_unused_host_bytes();
}

HALFSTEP_XLA_INLINE void Recorder::copy(void* to, const void* from, Index bytes) {
  const Place source = storage.locate(from);
  const std::vector<Piece>& pieces = source.block.pieces;
  const auto typed = std::find_if(pieces.begin(), pieces.end(), [](const Piece& piece) { return !piece.is_on_host(); });
  if (typed == pieces.end()) return upload(to, on_host(static_cast<const std::byte*>(from), bytes).data(), bytes);
  Array array(from, typed->fields);
  array.type = typed->type;
  const Frame all = flat(array, bytes / bytes_of(array.type));
  const Value value = read(array, all);
  array.address = to;
  store(array, all, value, true);
}

HALFSTEP_XLA_INLINE void Recorder::send(Block& block, Piece& piece, Array as, const Frame& frame) {
  if (!is_tracing()) {
    const std::byte* bytes = block.host->data() + piece.offset;
    std::vector<std::byte> changed;
    if (frame.varies || as.fields != nullptr) {
      changed.assign(bytes, bytes + piece.bytes);
      changed.resize(frame.shape.elements() * bytes_of(as.type));
      if (as.fields != nullptr) convert_fields(changed, as.fields, true);
      bytes = changed.data();
    }
    piece.array = executor.devices().upload(bytes, as.type, frame.shape);
  }
  piece.kind = Piece::Kind::device;
  piece.type = as.type;
  piece.shape = frame.shape;
  piece.varies = frame.varies;
  piece.fields = as.fields;
  piece.on_host_too = as.type == Type::i32;  // Later kernels look at offsets and owners.
  block.drop_unused_host_bytes();
}

HALFSTEP_XLA_INLINE void Recorder::fetch(const Piece& piece, Index first, Index last, std::byte* to) {
  require(piece.kind == Piece::Kind::device,
          "xla: a tensor has no values, because the program that was to make it failed");
  if (downloaded_.lock() != piece.array) {
    downloaded_.reset();
    downloaded_bytes_ = std::vector<std::byte>(piece.shape.elements() * bytes_of(piece.type));
    const Devices& devices = executor.devices();
    devices.await(devices.begin_download(*piece.array, downloaded_bytes_.data(), std::ssize(downloaded_bytes_)));
    if (piece.fields != nullptr) convert_fields(downloaded_bytes_, piece.fields, false);
    downloaded_ = piece.array;
  }
  std::memcpy(to, downloaded_bytes_.data() + (first - piece.offset), last - first);
}

HALFSTEP_XLA_INLINE void Recorder::download(void* to, const void* from, Index bytes) {
  const Place place = storage.locate(from);
  Block& block = place.block;
  const Index end = place.offset + bytes;
  std::memset(to, 0, bytes);
  for (auto piece = block.after(place.offset); piece != block.pieces.end() && piece->offset < end; ++piece) {
    const Index first = most(piece->offset, place.offset);
    const Index last = least(piece->end(), end);
    std::byte* const target = static_cast<std::byte*>(to) + (first - place.offset);
    if (piece->is_on_host()) {
      std::memcpy(target, block.host->data() + first, last - first);
      continue;
    }
    if (piece->kind == Piece::Kind::pending) cut();
    fetch(*piece, first, last, target);
  }
}

}  // namespace halfstep::detail::xla
