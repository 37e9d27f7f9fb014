#pragma once

#include <halfstep/backend/kernels/elementwise.hpp>
#include <halfstep/xla/recorder.hpp>

#include <algorithm>

// Reading and writing through the strides of a kernel::Walk, as slices, padding and transposes.
namespace halfstep::detail::xla {

inline Dims sizes_of(const kernel::Walk& walk) {
  Dims sizes;
  for (int axis = 0; axis < walk.rank; ++axis) sizes.push_back(walk.sizes[axis]);
  return sizes;
}

/// One operand of a walk, within its whole allocation.
class Strided {
 public:
  Strided(Recorder& r, Array x, const kernel::Walk& walk, int side)
      : r_(r), whole_(x), sizes_(sizes_of(walk)), strides_(walk.strides[side]) {
    const Place place = r.storage.locate(x.address);
    whole_.address = static_cast<const char*>(x.address) - place.offset;
    offset_ = place.offset / bytes_of(x.type);
    size_ = place.block.bytes / bytes_of(x.type);
    for (int axis = 0; axis < walk.rank; ++axis) {
      if (strides_[axis] != 0) order_.push_back(axis);
    }
    std::sort(order_.begin(), order_.end(), [this](int a, int b) { return strides_[a] > strides_[b]; });
  }

  /// The walk's shape, with this operand's filler if the first axis goes along its rows.
  Frame frame() const {
    if (!has_rows_first()) return sizes_;
    return r_.frame(whole_, {sizes_[0], strides_[0]}).of(sizes_.splice(0, 1, {}));
  }

  bool is_contiguous() const {
    for (int axis = 0; axis < sizes_.rank(); ++axis) {
      if (sizes_[axis] > 1 && strides_[axis] != sizes_.elements(axis + 1)) return false;
    }
    return true;
  }

  /// Whether the walk moves the rows of a tensor with filler to another axis.
  bool turns_rows() const {
    return !has_rows_first() && sizes_.elements() == size_ && std::ssize(order_) == sizes_.rank() &&
           r_.flat(whole_, size_).varies;
  }

  /// An axis that the operand repeats has the size 1.
  Value read(const Frame& frame) const {
    const Frame stored = stored_frame(frame);
    Value x = r_.read(whole_, stored);
    x = slice(reshape(x, {stored.shape.elements()}), 0, offset_, stored.shape.elements() - offset_);
    Dims outer;
    for (const int axis : order_) {
      const int last = outer.rank();
      outer.push_back(frame.shape[axis]);
      x = resize(x, last, frame.shape[axis] * strides_[axis]);
      x = reshape(x, outer.splice(last + 1, last + 1, {strides_[axis]}));
    }
    x = resize(x, outer.rank(), 1);
    if (!std::is_sorted(order_.begin(), order_.end())) x = transpose(reshape(x, outer), walk_order());
    Dims shape = Dims::filled(sizes_.rank(), 1);
    for (const int axis : order_) shape[axis] = frame.shape[axis];
    return reshape(x, shape);
  }

  /// For `turns_rows`. The sizes are inputs, and the result is flat with its filler at the end.
  void copy_turned(Array to) const {
    const Frame flat = r_.frame(whole_, {size_});
    Value rest = iota(r_.program, flat.shape, 0);
    Value source = rest * 0;
    for (int axis = sizes_.rank() - 1; axis >= 0; --axis) {
      const Value size = r_.input(static_cast<std::int32_t>(sizes_[axis]));
      source = source + rest % size * r_.input(static_cast<std::int32_t>(strides_[axis]));
      rest = rest / size;
    }
    r_.store(to, flat, pick(r_.read(whole_, flat), 0, source));
  }

  /// The rest of the allocation stays. The axes must be in their stored order.
  void write(const Frame& frame, Value x) const {
    require(std::is_sorted(order_.begin(), order_.end()), "xla: a copy can only transpose what it reads");
    const Frame stored = stored_frame(frame);
    if (frame.varies && !stored.varies) x = resize(x, 0, frame.rows);
    const Value covered = spread(constant(r_.program, Type::i32, 1, x.shape()), stored.shape);
    r_.store(whole_, stored, choose(covered == 1, spread(x, stored.shape), r_.read(whole_, stored)));
  }

 private:
  bool has_rows_first() const { return sizes_[0] * strides_[0] == size_; }

  Frame stored_frame(const Frame& frame) const {
    return frame.varies && has_rows_first() ? frame.of({strides_[0]}) : Frame{size_};
  }

  /// Takes the axes from the order of their strides to the walk's.
  Dims walk_order() const {
    Dims places;
    for (int axis = 0; axis < sizes_.rank(); ++axis) {
      const auto found = std::find(order_.begin(), order_.end(), axis);
      if (found != order_.end()) places.push_back(found - order_.begin());
    }
    return places;
  }

  /// Puts x in its places among zeros.
  Value spread(Value x, const Dims& stored) const {
    Dims shape = x.shape();
    shape.push_back(1);
    x = reshape(x, shape);
    for (int axis = sizes_.rank() - 1; axis >= 0; --axis) {
      x = resize(x, axis + 1, strides_[axis]);
      shape = shape.splice(axis, shape.rank(), {shape[axis] * strides_[axis]});
      x = reshape(x, shape);
    }
    return reshape(resize(pad(x, 0, offset_, 0), 0, stored.elements()), stored);
  }

  Recorder& r_;
  Array whole_;
  Dims sizes_;
  const Index* strides_;
  Index offset_ = 0, size_ = 0;
  std::vector<int> order_;  // The axes that it does not repeat, from the largest stride down.
};

}  // namespace halfstep::detail::xla
