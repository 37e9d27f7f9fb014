#pragma once

#include <halfstep/cuda/tasks.cuh>

// How the threads of depthwise.cuh share the images, and read and write them.
namespace halfstep::detail::cuda {

/// The sides of most models' feature maps are multiples of this.
inline constexpr int window_tile = 7;

template <class T>
inline constexpr int thread_channels = sizeof(T) == 2 ? 2 : 1;
template <class T>
using Pixel = Pack<float, thread_channels<T>>;

/// How many windows a row of pixels is in.
template <int Size, int Stride>
inline constexpr int overlap = (Size + Stride - 1) / Stride;

/// How the windows of all images are shared among threads.
struct Bands {
  static constexpr Index longest = 28, shortest = 7;
  int images, rows;
  int tiles, bands, band;  ///< Across an image, down it, and the rows in each.

  /// Long bands read fewer rows twice, but there must be threads enough to fill the GPU.
  Bands(Index image_count, Index down, Index across, Index threads_per_tile)
      : images(static_cast<int>(image_count)),
        rows(static_cast<int>(down)),
        tiles(static_cast<int>(ceil_div(across, window_tile))) {
    constexpr Index enough_threads = 1 << 16;
    const Index wanted = ceil_div(enough_threads, most(1, image_count * tiles * threads_per_tile));
    const Index cuts = most(ceil_div(down, longest), least(wanted, down / shortest));
    band = static_cast<int>(most(1, ceil_div(down, most(1, cuts))));
    bands = static_cast<int>(ceil_div(down, band));
  }

  __host__ __device__ Index count() const { return Index{images} * bands * tiles; }

  /// Of the shortest bands.
  Index most_count() const { return Index{images} * most(1, rows / shortest) * tiles; }

  struct Place {
    int image, left, top, bottom;
  };

  __device__ Place place(std::uint32_t number) const {
    Digits digits{number};
    const int left = digits.next(tiles) * window_tile;
    const int top = digits.next(bands) * band;
    return {static_cast<int>(digits.rest), left, top, ::min(top + band, rows)};
  }
};

/// The images of one tensor, which has fewer than 2^31 elements.
template <class T>
struct Maps {
  T* data;
  int height, width, channels;
};

// These take three instructions for each word. From C++, nvcc keeps every column's offset in registers, which then
// spill, and branches around each store.

/// The word that is `count` times `bytes` past `first`, or 0 unless it is `real`.
__device__ HALFSTEP_INLINE std::uint32_t read_word(const void* first, int count, int bytes, bool real) {
  std::uint32_t word = 0;
  asm volatile(
      "{ .reg .pred real; .reg .b64 at; setp.ne.u32 real, %4, 0; mad.wide.s32 at, %2, %3, %1;"
      "@real ld.global.b32 %0, [at]; }"
      : "+r"(word)
      : "l"(__cvta_generic_to_global(first)), "r"(count), "r"(bytes), "r"(real ? 1U : 0U));
  return word;
}

__device__ HALFSTEP_INLINE void write_word(void* first, int count, int bytes, bool real, std::uint32_t word) {
  asm volatile(
      "{ .reg .pred real; .reg .b64 at; setp.ne.u32 real, %4, 0; mad.wide.s32 at, %2, %3, %1;"
      "@real st.global.b32 [at], %0; }"
      :
      : "r"(word), "l"(__cvta_generic_to_global(first)), "r"(count), "r"(bytes), "r"(real ? 1U : 0U)
      : "memory");
}

/// `Count` neighbouring columns of an image, which may reach beyond it, for one thread's channels.
template <class T, int Count>
class Columns {
  using Element = std::remove_const_t<T>;
  using Word = Stored<Element, thread_channels<T>>;

 public:
  struct Row {
    Word words[Count];
    __device__ Pixel<T> operator[](int i) const { return words[i].widened(); }
  };

  /// Rows from `end` on count as outside.
  __device__ Columns(const Maps<T>& maps, int image, int first, int channel, int end)
      : top_(maps.data + (Index{image * maps.height * maps.width + first} * maps.channels + channel)),
        pixel_bytes_(maps.channels * int{sizeof(T)}),
        row_(maps.width * maps.channels),
        end_(::max(0, ::min(end, maps.height))) {
#pragma unroll
    for (int i = 0; i < Count; ++i) inside_ |= first + i >= 0 && first + i < maps.width ? 1U << i : 0;
  }

  __device__ int end() const { return end_; }
  __device__ bool has(int y) const { return static_cast<unsigned>(y) < static_cast<unsigned>(end_); }

  /// With zeros outside.
  __device__ HALFSTEP_INLINE Row read(int y) const {
    const std::uint32_t inside = has(y) ? inside_ : 0;
    T* const first = top_ + Index{y} * row_;
    Row row;
#pragma unroll
    for (int i = 0; i < Count; ++i)
      row.words[i] = bit_cast<Word>(read_word(first, i, pixel_bytes_, (inside >> i & 1) != 0));
    return row;
  }

  __device__ HALFSTEP_INLINE void write(int y, const Pixel<T> (&values)[Count]) const {
    T* const first = top_ + Index{y} * row_;
#pragma unroll
    for (int i = 0; i < Count; ++i)
      write_word(first, i, pixel_bytes_, (inside_ >> i & 1) != 0, bit_cast<std::uint32_t>(Word::of(values[i])));
  }

 private:
  T* top_;
  int pixel_bytes_, row_, end_;
  std::uint32_t inside_ = 0;
};

/// Windows that slide over `inputs`, from `above` and `left` of its corner, and give `outputs`.
template <class In, class Out>
struct Windows {
  Maps<In> inputs;
  Maps<Out> outputs;
  int above, left;
};

/// Calls f(pixel, d, i, t, j) for each use of a row of the input that is `phase` rows into a window: tap (i, j) of the
/// tile's window t, in the row of windows that lies d further up.
template <int Size, int Stride, class Row, class F>
__device__ HALFSTEP_INLINE void each_use(const Row& row, int phase, const F& f) {
#pragma unroll
  for (int column = 0; column < (window_tile - 1) * Stride + Size; ++column) {
    const auto pixel = row[column];
    // From the last, so that a sum can take the register of the one that has just moved down.
#pragma unroll
    for (int d = overlap<Size, Stride> - 1; d >= 0; --d) {
#pragma unroll
      for (int t = 0; t < window_tile; ++t) {
        const int i = d * Stride + phase, j = column - t * Stride;
        if (i < Size && j >= 0 && j < Size) f(pixel, d, i, t, j);
      }
    }
  }
}

/// The rows of the input that a band's windows cover. A step takes those between one row of windows and the next.
template <class T, int Size, int Stride>
class BandReader {
  using Source = Columns<const T, (window_tile - 1) * Stride + Size>;
  static constexpr int depth = overlap<Size, Stride>;

 public:
  /// It skips steps that lie above the image, as long as they would complete no window.
  template <class Out>
  __device__ BandReader(const Windows<const T, Out>& w, const Bands::Place& at, int channel)
      : source_(w.inputs, at.image, at.left * Stride - w.left, channel, (at.bottom - 1) * Stride + Size - w.above),
        above_(w.above),
        window_(::min(::max(at.top, above_ / Stride), at.top + depth - 1)),
        next_(source_.read(window_ * Stride - above_)) {}

  /// The row of windows that starts with the next step.
  __device__ int window() const { return window_; }
  __device__ bool has_step() const { return window_ * Stride - above_ < source_.end(); }

  /// Calls each_use for the step's rows.
  template <class F>
  __device__ HALFSTEP_INLINE void step(const F& f) {
#pragma unroll
    for (int phase = 0; phase < Stride; ++phase) {
      const auto row = next_;
      next_ = source_.read(window_ * Stride - above_ + phase + 1);
      each_use<Size, Stride>(row, phase, f);
    }
    ++window_;
  }

 private:
  Source source_;
  int above_, window_;
  typename Source::Row next_;
};

}  // namespace halfstep::detail::cuda
