#pragma once

#include <halfstep/xla/executor.hpp>
#include <halfstep/xla/rooms.hpp>
#include <halfstep/xla/storage.hpp>
#include <halfstep/xla/value.hpp>

#include <array>

namespace halfstep::detail::xla {

/// A kernel's pointer, with its type as a value.
struct Array {
  template <class T>
  Array(const T* first) : address(first), type(type_of<T>()) {}
  Array(const void* first, Type own) : address(first), type(own) {}
  /// A struct of 8-byte fields is a vector of doubles on the device, since a TPU cannot reinterpret 64 bits. `layout`
  /// has d for a double, i for an Index and b for a bool, and repeats.
  Array(const void* first, const char* layout) : address(first), type(Type::f64), fields(layout) {}

  const void* address;
  Type type;
  const char* fields = nullptr;
};

/// Turns the reads and writes of kernels into one program, until a cut compiles and starts it. Its inputs are what was
/// read and not written before, and its outputs what was written and is still allocated.
class Recorder {
 public:
  Recorder(int device_count, Log log) : executor(device_count, std::move(log)) {}

  // For the back end.
  void upload(void* to, const void* from, Index bytes);
  void copy(void* to, const void* from, Index bytes);
  void zero(void* to, Index bytes);
  /// Waits, and first cuts the program if that is to make these bytes.
  void download(void* to, const void* from, Index bytes);
  void cut();
  void note_sequences(const void* offsets, Index sequences, Index tokens, Index longest);
  /// Between these, earlier results are held back until the gradient is there. The compiler would otherwise merge a
  /// block's two runs, and keep all that the first one made.
  void begin_rerun(const void* gradient);
  void end_rerun() { rerun_.reset(); }
  /// Between these, programs are compiled but not run. Afterwards every allocation has its old values.
  void begin_trace();
  void end_trace();
  bool is_tracing() const { return before_trace_.has_value(); }

  // For kernels.
  /// With the filler that the stored tensor has, if its rows are those of `exact`.
  Frame frame(Array x, const Dims& exact);
  /// In the stored tensor's own shape, for an elementwise kernel.
  Frame flat(Array x, Index size);
  /// With filler if the first axis counts the tokens or sequences of a batch that is in use.
  Frame frame_in_batch(const Dims& exact) const;

  Value read(Array x, const Frame& frame);
  Value load(Array x, const Frame& frame) { return widen(read(x, frame)); }
  /// For an optimizer's state: zeros become an input too, so that the first step is the same program as the others.
  Value read_state(Array x, const Frame& frame);
  /// Broadcasts and converts the value, and clears its filler unless that `is_clear`.
  void store(Array to, const Frame& frame, Value value, bool is_clear = false);
  Value without_filler(const Frame& frame, Value value);

  /// Values that the host has uploaded, such as ids.
  template <class T>
  std::vector<T> on_host(const T* first, Index count) {
    std::vector<T> values(count);
    if (count > 0) download(values.data(), first, count * Index{sizeof(T)});
    return values;
  }

  /// Numbers that may change at each step. Those of one type travel together, as one input.
  template <class T>
  Value input(const std::vector<T>& values) {
    return pooled(type_of<T>(), values.data(), std::ssize(values));
  }
  template <class T>
  Value input(T value) {
    return pooled(type_of<T>(), &value, 1);
  }

  /// These place a value on the devices: by shares of its first axis, or whole on each.
  Value share(Value x) const;
  Value unite(Value x) const;

  /// What one kernel leaves for a later one of this program, under one of its addresses. Empty at first.
  std::vector<Value>& notes(const void* address, Index tag = 0) { return notes_[{address, tag}]; }
  /// Takes a Fault, as a vector of one.
  void report(Value fault);

  Program program;
  Storage storage;
  Executor executor;
  std::optional<Index> traced_peak;

 private:
  struct Pool {
    std::vector<std::byte> bytes;
    int node = -1;
    std::size_t input = 0;
  };
  struct Batch {
    const void* offsets;
    Index sequences, tokens, longest;
  };
  struct RerunStart {
    Value gradient;
    Index first_node;
  };
  struct Result {
    Block* block;
    Piece* piece;
  };

  Value add_input(std::shared_ptr<DeviceArray> array, Type type, const Dims& shape);
  Value pooled(Type type, const void* values, Index count);
  Value value_of(Piece& piece);
  Value part_of(Piece& piece, Index first, Index last);
  Piece pending(Index offset, Index bytes, Value value) const;
  /// Makes `offset` the edge of a piece.
  void split(Block& block, Index offset);
  /// Returns where a piece for this range belongs.
  std::vector<Piece>::iterator clear(Block& block, Index offset, Index bytes);
  void send(Block& block, Piece& piece, Array as, const Frame& frame);
  void fetch(const Piece& piece, Index first, Index last, std::byte* to);
  std::vector<Result> finish_program();
  void launch(const std::vector<Result>& results);
  void begin_program();
  Index bytes_beside_program() const;
  std::string purpose() const;

  Index number_ = 1;
  Executor::Arrays inputs_;
  std::array<Pool, static_cast<int>(Type::f64) + 1> pools_;
  std::map<std::pair<const void*, Index>, std::vector<Value>> notes_;
  std::optional<Value> fault_;
  std::optional<RerunStart> rerun_;
  std::vector<Batch> batches_;
  std::string batch_sizes_;
  std::optional<Storage::Blocks> before_trace_;
  // Files are written a piece at a time, but a device gives only whole tensors.
  std::weak_ptr<DeviceArray> downloaded_;
  std::vector<std::byte> downloaded_bytes_;
};

}  // namespace halfstep::detail::xla

#ifndef HALFSTEP_SEPARATE_XLA
#include <halfstep/xla/cutting.ipp>
#include <halfstep/xla/recorder.ipp>
#include <halfstep/xla/transfers.ipp>
#endif
