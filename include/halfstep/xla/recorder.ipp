#pragma once

#include <halfstep/xla/recorder.hpp>

#include <algorithm>
#include <cstring>

// A kernel's reads and writes.
namespace halfstep::detail::xla {

/// The same real elements with more or less filler.
HALFSTEP_XLA_INLINE Value fit(Value x, const Dims& shape) {
  const Index own = x.shape().elements();
  const Index row = shape.elements(1);
  if (own == shape.elements()) return reshape(x, shape);
  if (own % row == 0) return resize(reshape(x, shape.with(0, own / row)), 0, shape[0]);
  return reshape(resize(reshape(x, {own}), 0, shape.elements()), shape);
}

/// The one piece that has these elements and no others, if it has a shape.
HALFSTEP_XLA_INLINE const Piece* whole_piece(Storage& storage, Array x, Index size) {
  if (size == 0) return nullptr;
  const Place place = storage.locate(x.address);
  const auto piece = place.block.after(place.offset);
  if (piece == place.block.pieces.end() || piece->kind == Piece::Kind::host) return nullptr;
  return piece->offset == place.offset && piece->bytes == size * bytes_of(x.type) ? &*piece : nullptr;
}

HALFSTEP_XLA_INLINE Frame Recorder::frame(Array x, const Dims& exact) {
  const Piece* const piece = whole_piece(storage, x, exact.elements());
  if (piece == nullptr || !piece->varies || piece->shape.elements() % exact.elements(1) != 0) return exact;
  return Frame::with_room(exact, piece->shape.elements() / exact.elements(1));
}

HALFSTEP_XLA_INLINE Frame Recorder::flat(Array x, Index size) {
  const Piece* const piece = whole_piece(storage, x, size);
  if (piece == nullptr) return {size};
  return frame(x, piece->shape.with(0, size / piece->shape.elements(1)));
}

HALFSTEP_XLA_INLINE void Recorder::note_sequences(const void* offsets, Index sequences, Index tokens, Index longest) {
  std::erase_if(batches_, [&](const Batch& batch) { return !storage.has(batch.offsets); });
  batches_.push_back({offsets, sequences, tokens, longest});
  if (!batch_sizes_.empty()) return;
  batch_sizes_.append(" for ").append(std::to_string(room_for(sequences)));
  batch_sizes_.append(" sequences of up to ").append(std::to_string(room_for_length(longest)));
  batch_sizes_.append(" tokens, ")
      .append(std::to_string(room_for_tokens(sequences, tokens, longest)))
      .append(" in all");
}

HALFSTEP_XLA_INLINE void Recorder::begin_rerun(const void* gradient) {
  std::vector<Piece>& pieces = storage.locate(gradient).block.pieces;
  if (!pieces.empty() && pieces.front().kind == Piece::Kind::pending)
    rerun_ = RerunStart{{program, pieces.front().node}, program.size()};
}

HALFSTEP_XLA_INLINE Frame Recorder::frame_in_batch(const Dims& exact) const {
  for (auto batch = batches_.rbegin(); batch != batches_.rend(); ++batch) {
    if (!storage.has(batch->offsets)) continue;
    if (exact[0] == batch->tokens)
      return Frame::with_room(exact, room_for_tokens(batch->sequences, batch->tokens, batch->longest));
    if (exact[0] == batch->sequences) return Frame::with_room(exact, room_for(batch->sequences));
  }
  return exact;
}

HALFSTEP_XLA_INLINE Value Recorder::add_input(std::shared_ptr<DeviceArray> array, Type type, const Dims& shape) {
  inputs_.push_back(std::move(array));
  return {program, program.add_input(type, shape)};
}

HALFSTEP_XLA_INLINE Value Recorder::pooled(Type type, const void* values, Index count) {
  Pool& pool = pools_[static_cast<int>(type)];
  if (pool.node < 0) {
    pool.input = inputs_.size();
    pool.node = add_input(nullptr, type, {-1}).node;
  }
  const Index first = std::ssize(pool.bytes) / bytes_of(type);
  const auto* const bytes = static_cast<const std::byte*>(values);
  pool.bytes.insert(pool.bytes.end(), bytes, bytes + count * bytes_of(type));
  const Value part = slice({program, pool.node}, 0, first, count);
  // Otherwise the compiler shares the whole pool among the devices, which then send each other its parts.
  return count > 1 ? unite(part) : part;
}

HALFSTEP_XLA_INLINE Value Recorder::value_of(Piece& piece) {
  require(piece.kind != Piece::Kind::lost,
          "xla: a tensor has no values, because the program that was to make it failed");
  if (piece.program != number_) {
    piece.node = add_input(piece.array, piece.type, piece.shape).node;
    piece.program = number_;
  }
  if (rerun_ && piece.kind == Piece::Kind::pending && piece.node < rerun_->first_node)
    piece.node = held_until({program, piece.node}, rerun_->gradient).node;
  return {program, piece.node};
}

/// The bytes [first, last) of its block, as a vector.
HALFSTEP_XLA_INLINE Value Recorder::part_of(Piece& piece, Index first, Index last) {
  const Value all = reshape(value_of(piece), {piece.shape.elements()});
  return slice(all, 0, (first - piece.offset) / bytes_of(piece.type), (last - first) / bytes_of(piece.type));
}

HALFSTEP_XLA_INLINE Piece Recorder::pending(Index offset, Index bytes, Value value) const {
  return {.offset = offset,
          .bytes = bytes,
          .kind = Piece::Kind::pending,
          .type = value.type(),
          .shape = value.shape(),
          .node = value.node,
          .program = number_};
}

HALFSTEP_XLA_INLINE void Recorder::split(Block& block, Index offset) {
  const auto piece = block.after(offset);
  if (piece == block.pieces.end() || piece->offset >= offset) return;
  const auto part = [&](Index first, Index last) -> Piece {
    if (piece->is_on_host()) return {.offset = first, .bytes = last - first, .kind = Piece::Kind::host};
    Piece made = pending(first, last - first, part_of(*piece, first, last));
    if (piece->fields != nullptr)
      made.fields = piece->fields + (first - piece->offset) / 8 % std::strlen(piece->fields);
    return made;
  };
  Piece front = part(piece->offset, offset);
  *piece = part(offset, piece->end());
  block.pieces.insert(piece, std::move(front));
}

HALFSTEP_XLA_INLINE std::vector<Piece>::iterator Recorder::clear(Block& block, Index offset, Index bytes) {
  require(offset + bytes <= block.bytes, "xla: a kernel has written past the end of a tensor");
  if (bytes == block.bytes && block.pieces.size() == 1) {
    const Piece& old = block.pieces.front();
    if (old.kind == Piece::Kind::device && old.program == number_) {
      block.donor = old.node;
      block.donor_program = number_;
    }
  }
  split(block, offset);
  split(block, offset + bytes);
  return block.pieces.erase(block.after(offset), block.after(offset + bytes));
}

HALFSTEP_XLA_INLINE Value Recorder::read(Array x, const Frame& frame) {
  const Index size = bytes_of(x.type);
  if (frame.size() == 0) return constant(program, x.type, 0, frame.shape);
  const Place place = storage.locate(x.address);
  Block& block = place.block;
  const Index end = place.offset + frame.size() * size;
  require(end <= block.bytes, "xla: a kernel has read past the end of a tensor");
  std::vector<Value> parts;
  for (Index at = place.offset; at < end;) {
    auto piece = block.after(at);
    const Index start = piece == block.pieces.end() ? end : std::clamp(piece->offset, at, end);
    if (start > at) {
      if (start == end && parts.empty()) return constant(program, x.type, 0, frame.shape);
      parts.push_back(constant(program, x.type, 0, {(start - at) / size}));
      at = start;
      continue;
    }
    const Index last = least(piece->end(), end);
    const bool is_all = at == place.offset && last == end;
    if (piece->kind == Piece::Kind::host) {
      split(block, at);
      split(block, last);
      piece = block.after(at);
      send(block, *piece, x, is_all ? frame : Frame{(last - at) / size});
    }
    if (piece->type != x.type) fail("xla: a tensor of ", name_of(piece->type), " was read as ", name_of(x.type));
    if (is_all && piece->bytes == end - at) return fit(value_of(*piece), frame.shape);
    parts.push_back(part_of(*piece, at, last));
    at = last;
  }
  return fit(concatenate(parts, 0), frame.shape);
}

HALFSTEP_XLA_INLINE Value Recorder::read_state(Array x, const Frame& frame) {
  Block& block = storage.locate(x.address).block;
  if (block.pieces.empty()) {
    block.host = nullptr;
    if (!is_tracing()) block.host_bytes();
    block.pieces.push_back({.offset = 0, .bytes = block.bytes, .kind = Piece::Kind::host});
  }
  return read(x, frame);
}

HALFSTEP_XLA_INLINE Value Recorder::without_filler(const Frame& frame, Value value) {
  if (!frame.varies) return value;
  const Value row = iota(program, Dims::filled(frame.shape.rank(), 1).with(0, frame.room()), 0);
  return choose(row < input(static_cast<std::int32_t>(frame.rows)), value, 0);
}

HALFSTEP_XLA_INLINE void Recorder::store(Array to, const Frame& frame, Value value, bool is_clear) {
  if (frame.size() == 0) return;
  if (value.is_number()) value = constant(program, to.type, value.number);
  value = broadcast(cast(value, to.type), frame.shape);
  if (!is_clear) value = without_filler(frame, value);
  const Place place = storage.locate(to.address);
  Piece piece = pending(place.offset, frame.size() * bytes_of(to.type), value);
  piece.varies = frame.varies;
  piece.fields = to.fields;
  const auto position = clear(place.block, piece.offset, piece.bytes);
  place.block.pieces.insert(position, std::move(piece));
  place.block.drop_unused_host_bytes();
}

HALFSTEP_XLA_INLINE Value Recorder::share(Value x) const {
  const int devices = executor.devices().count();
  return devices > 1 && x.shape()[0] >= devices ? share_rows(x) : x;
}

HALFSTEP_XLA_INLINE Value Recorder::unite(Value x) const { return executor.devices().count() > 1 ? keep_whole(x) : x; }

HALFSTEP_XLA_INLINE void Recorder::report(Value fault) { fault_ = fault_ ? choose(fault == 0, *fault_, fault) : fault; }

}  // namespace halfstep::detail::xla
