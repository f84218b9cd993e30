// Recurrent layers: the equations of firmware/recurrent_cell.h, on vectors of units.
#pragma once

#include "cpu/recurrent_call.h"
#include "cpu/simd/float_elementwise.h"

namespace dunnock::cpu::DUNNOCK_ISA {

/// What firmware::FixedPoint needs, with the very results of firmware::OneLane.
struct IntLanes {
  using Number = Ints;

  static HWY_INLINE Ints all(int32_t value) { return hn::Set(kInts, value); }
  static HWY_INLINE Ints min(Ints a, Ints b) { return hn::Min(a, b); }
  static HWY_INLINE Ints max(Ints a, Ints b) { return hn::Max(a, b); }
  static HWY_INLINE Ints with_sign(Ints size, Ints sign) {
    return hn::IfNegativeThenElse(sign, hn::Neg(size), size);
  }
  static HWY_INLINE Ints look_up(const int32_t* table, Ints index) {
    return hn::GatherIndex(kInts, table, index);
  }
  template <int kBits>
  static HWY_INLINE Ints down(Ints x) {
    return hn::ShiftRight<kBits>(x);
  }
  template <int kBits>
  static HWY_INLINE Ints product(Ints a, Ints b) {
    constexpr hn::ScalableTag<uint64_t> kLongs;
    const auto odd_lanes = [&](Ints x) {
      return hn::BitCast(kInts, hn::ShiftRight<32>(hn::BitCast(kLongs, x)));
    };
    const auto rounded = [&](Ints x, Ints y) {
      return hn::Add(hn::BitCast(kLongs, hn::MulEven(x, y)), hn::Set(kLongs, 1U << (kBits - 1)));
    };
    return hn::OddEven(
        hn::BitCast(kInts, hn::ShiftLeft<32 - kBits>(rounded(odd_lanes(a), odd_lanes(b)))),
        hn::BitCast(kInts, hn::ShiftRight<kBits>(rounded(a, b))));
  }
};

struct IntegerUnits : firmware::FixedPoint<IntLanes> {
  using Element = int32_t;
  static constexpr auto kTag = kInts;
  static constexpr int kWeightBytes = 2 * kLanes;
  static constexpr int kRowBytes = 3 * kVectorBytes;

  explicit IntegerUnits(const RecurrentCall& call) : FixedPoint{call.tanh_table} {}

  static HWY_INLINE Ints load_weights(const std::byte* from) {
    constexpr hn::Rebind<int8_t, decltype(kShorts)> kCodes;
    return hn::BitCast(kInts, hn::PromoteTo(kShorts, load(kCodes, from)));
  }
  static HWY_INLINE void accumulate(Ints& sum, Ints a, Ints b) { dot_pairs(sum, a, b); }
  template <int kShift>
  static HWY_INLINE Ints finish(Ints sum, const std::byte* row) {
    return IntLanes::product<kShift>(sum + load(kInts, row), load(kInts, row + kVectorBytes)) +
           load(kInts, row + 2 * kVectorBytes);
  }

  static HWY_INLINE const std::byte* input_words(const RecurrentCall& call, int64_t row,
                                                 std::byte* room) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(call.input) + row * call.features;
    auto* codes = reinterpret_cast<int16_t*>(room);
    codes[2 * call.input_gates.words - 1] = 0;
    for (int64_t i = 0; i < call.features; ++i) codes[i] = static_cast<int16_t>(bytes[i] - 128);
    return room;
  }
  static HWY_INLINE void store_feedback(Ints hidden, std::byte* words, int64_t block) {
    constexpr hn::Rebind<int16_t, decltype(kInts)> kNarrow;
    store(hn::DemoteTo(kNarrow, feedback(hidden)), words + block * 2 * kLanes);
  }

  static HWY_INLINE int32_t from_float(float value, bool is_cell) {
    return firmware::fixed_state(value, is_cell ? firmware::kCellLimit : firmware::kHiddenLimit);
  }
  static HWY_INLINE void store_result(Ints x, const RecurrentOutput& output, std::byte* row,
                                      int64_t block) {
    if (output.multiplier != 0) {
      const Ints bytes = code(x, output.multiplier, output.zero_point) + IntLanes::all(128);
      return store(narrow(bytes), row + block * kLanes);
    }
    store(hn::ConvertTo(kFloats, x) * constant(firmware::float_state(1)),
          row + block * kVectorBytes);
  }
};

struct FloatUnits {
  using Number = Floats;
  using Element = float;
  static constexpr auto kTag = kFloats;
  static constexpr int kWeightBytes = kVectorBytes;
  static constexpr int kRowBytes = kVectorBytes;

  explicit FloatUnits(const RecurrentCall& /*call*/) {}

  static HWY_INLINE Floats times(Floats a, Floats b) { return a * b; }
  static HWY_INLINE Floats relu(Floats x) { return clamp(x, constant(0), constant(INFINITY)); }
  static HWY_INLINE Floats within(Floats x, Floats limit) {
    return clamp(x, hn::Neg(limit), limit);
  }
  static HWY_INLINE Floats sigmoid(Floats x) { return times_sigmoid(constant(1), x); }
  /// Each step waits for it, and Highway's takes twice as long. Near 0 the difference would cancel.
  static HWY_INLINE Floats tanh(Floats x) {
    return hn::IfThenElse(hn::Lt(hn::Abs(x), constant(0.125F)),
                          x * polynomial(x * x, 1, -1.0F / 3, 2.0F / 15),
                          times_sigmoid(constant(2), x + x) - constant(1));
  }

  static HWY_INLINE Floats load_weights(const std::byte* from) { return load(kFloats, from); }
  static HWY_INLINE void accumulate(Floats& sum, Floats a, Floats b) {
    sum = hn::MulAdd(a, b, sum);
  }
  template <int kShift>
  static HWY_INLINE Floats finish(Floats sum, const std::byte* row) {
    return sum + load(kFloats, row);
  }

  static HWY_INLINE const std::byte* input_words(const RecurrentCall& call, int64_t row,
                                                 std::byte* /*room*/) {
    return call.input + row * call.features * sizeof(float);
  }
  static HWY_INLINE void store_feedback(Floats hidden, std::byte* words, int64_t block) {
    store(hidden, words + block * kVectorBytes);
  }

  static HWY_INLINE float from_float(float value, bool /*is_cell*/) { return value; }
  static HWY_INLINE void store_result(Floats x, const RecurrentOutput& /*output*/, std::byte* row,
                                      int64_t block) {
    store(x, row + block * kVectorBytes);
  }
};

/// One block's sums for kRows rows. A lone row takes kChains words at a time, to hide the latency.
template <class Units, int kGates, int kRows, int kChains>
HWY_INLINE void gate_tile(const std::byte* weights, int64_t words, const std::byte* const* rows,
                          std::byte* sums, int64_t row_bytes) {
  typename Units::Number totals[kChains][kRows][kGates];
  DUNNOCK_UNROLL for (int i = 0; i < kChains * kRows * kGates; ++i)
      totals[i / kGates / kRows][i / kGates % kRows][i % kGates] = hn::Zero(Units::kTag);
  const auto take = [&](int64_t word, int chain) __attribute__((always_inline)) {
    DUNNOCK_UNROLL for (int gate = 0; gate < kGates; ++gate) {
      const auto factors =
          Units::load_weights(weights + (word * kGates + gate) * Units::kWeightBytes);
      DUNNOCK_UNROLL for (int row = 0; row < kRows; ++row) Units::accumulate(
          totals[chain][row][gate], broadcast(Units::kTag, rows[row] + 4 * word), factors);
    }
  };
  int64_t word = 0;
  for (; word + kChains <= words; word += kChains) {
    DUNNOCK_UNROLL for (int chain = 0; chain < kChains; ++chain) take(word + chain, chain);
  }
  for (; kChains > 1 && word < words; ++word) take(word, 0);
  DUNNOCK_UNROLL for (int i = 0; i < kRows * kGates; ++i) {
    auto total = totals[0][i / kGates][i % kGates];
    DUNNOCK_UNROLL for (int chain = 1; chain < kChains; ++chain) total =
        total + totals[chain][i / kGates][i % kGates];
    store(total, sums + i / kGates * row_bytes + i % kGates * kVectorBytes);
  }
}

/// `sums` is [row][block][gate][lane]. Where the weights do not all fit in the cache, going through
/// them backwards every other time finds the last ones still there.
template <class Units, int kGates>
HWY_NOINLINE void gate_sums(const PackedGates& gates, int64_t blocks, const std::byte* const* rows,
                            int64_t count, std::byte* sums, bool goes_backwards) {
  constexpr int kRows = kTilePixels / 2;
  const int64_t row_bytes = blocks * kGates * kVectorBytes;
  for (int64_t turn = 0; turn < blocks; ++turn) {
    const int64_t block = goes_backwards ? blocks - 1 - turn : turn;
    const std::byte* weights = gates.weights + block * gates.words * kGates * Units::kWeightBytes;
    std::byte* to = sums + block * kGates * kVectorBytes;
    int64_t row = 0;
    for (; row + kRows <= count; row += kRows)
      gate_tile<Units, kGates, kRows, 1>(weights, gates.words, rows + row, to + row * row_bytes,
                                         row_bytes);
    for (; row < count; ++row)
      gate_tile<Units, kGates, 1, 2>(weights, gates.words, rows + row, to + row * row_bytes,
                                     row_bytes);
  }
}

/// Runs up to kRecurrentRows samples at a time. The input's products do not wait for the state, so
/// they are made for several steps at once.
template <class Units, firmware::Cell kCell>
class RecurrentRun {
 public:
  explicit RecurrentRun(const RecurrentCall& call)
      : call_(call),
        math_(call),
        state_bytes_(call.blocks * kVectorBytes),
        input_sums_(call.scratch),
        hidden_sums_(after(input_sums_, kGates)),
        states_{after(hidden_sums_, kGates), after(hidden_sums_, kGates + 1)},
        feedback_(after(states_[1], 1)),
        staged_(after(feedback_, 1)),
        widened_(after(staged_, 1)) {}

  void run() {
    for (first_ = 0; first_ < call_.samples; first_ += kRecurrentRows) {
      count_ = HWY_MIN(kRecurrentRows, call_.samples - first_);
      for (int64_t sample = 0; sample < count_; ++sample) start(sample);
      const int64_t span = kRecurrentRows / count_;
      for (int64_t step = 0; step < call_.steps; step += span)
        run_steps(step, HWY_MIN(span, call_.steps - step));
      for (int64_t sample = 0; sample < count_; ++sample) {
        put_out(call_.outputs[1], state(0, sample), first_ + sample);
        put_out(call_.outputs[2], state(1, sample), first_ + sample);
      }
    }
  }

 private:
  using Number = typename Units::Number;
  static constexpr int kGates = firmware::gates_of(kCell);
  static constexpr bool kHasCell = kCell == firmware::Cell::kLstm;

  std::byte* after(std::byte* part, int vectors) const {
    return part + vectors * state_bytes_ * kRecurrentRows;
  }
  std::byte* state(int which, int64_t sample) const {
    return states_[which] + sample * state_bytes_;
  }
  int64_t row_of(int64_t sample, int64_t step) const {
    return (first_ + sample) * call_.steps + (call_.is_reversed ? call_.steps - 1 - step : step);
  }

  void start(int64_t sample) {
    for (int which = 0; which < (kHasCell ? 2 : 1); ++which) {
      const float* from =
          call_.first_state[which] + (first_ + sample) * call_.first_state_stride[which];
      std::byte* bytes = state(which, sample);
      store(hn::Zero(kInts), bytes + state_bytes_ - kVectorBytes);
      auto* to = reinterpret_cast<typename Units::Element*>(bytes);
      for (int64_t unit = 0; unit < call_.units; ++unit)
        to[unit] = Units::from_float(from[unit], which == 1);
    }
    std::byte* words = feedback_ + sample * state_bytes_;
    feedback_rows_[sample] = words;
    for (int64_t block = 0; block < call_.blocks; ++block)
      Units::store_feedback(load(Units::kTag, state(0, sample) + block * kVectorBytes), words,
                            block);
  }

  void run_steps(int64_t first_step, int64_t steps) {
    const std::byte* rows[kRecurrentRows] = {};
    for (int64_t step = 0, row = 0; step < steps; ++step) {
      for (int64_t sample = 0; sample < count_; ++sample, ++row) {
        rows[row] = Units::input_words(call_, row_of(sample, first_step + step),
                                       widened_ + row * call_.input_gates.words * 4);
      }
    }
    gate_sums<Units, kGates>(call_.input_gates, call_.blocks, rows, steps * count_, input_sums_,
                             false);
    for (int64_t step = 0; step < steps; ++step) {
      gate_sums<Units, kGates>(call_.hidden_gates, call_.blocks, feedback_rows_, count_,
                               hidden_sums_, (first_step + step) % 2 == 1);
      for (int64_t sample = 0; sample < count_; ++sample) {
        advance(sample, input_sums_ + (step * count_ + sample) * kGates * state_bytes_);
        put_out(call_.outputs[0], state(0, sample), row_of(sample, first_step + step));
      }
    }
  }

  HWY_INLINE void advance(int64_t sample, const std::byte* input_sums) {
    const std::byte* hidden_sums = hidden_sums_ + sample * kGates * state_bytes_;
    const Number limit = hn::Set(Units::kTag, Units::from_float(call_.cell_limit, true));
    for (int64_t block = 0; block < call_.blocks; ++block) {
      Number x[4];
      Number h[4];
      DUNNOCK_UNROLL for (int gate = 0; gate < kGates; ++gate) {
        const int64_t at = block * kGates + gate;
        x[gate] = Units::template finish<firmware::kInputShift>(
            load(Units::kTag, input_sums + at * kVectorBytes),
            call_.input_gates.rows + at * Units::kRowBytes);
        h[gate] = Units::template finish<firmware::kHiddenShift>(
            load(Units::kTag, hidden_sums + at * kVectorBytes),
            call_.hidden_gates.rows + at * Units::kRowBytes);
      }
      Number hidden = load(Units::kTag, state(0, sample) + block * kVectorBytes);
      Number cell = kHasCell ? load(Units::kTag, state(1, sample) + block * kVectorBytes) : hidden;
      firmware::advance<kCell>(math_, x, h, limit, hidden, cell);
      store(hidden, state(0, sample) + block * kVectorBytes);
      if (kHasCell) store(cell, state(1, sample) + block * kVectorBytes);
      Units::store_feedback(hidden, feedback_ + sample * state_bytes_, block);
    }
  }

  void put_out(const RecurrentOutput& output, const std::byte* numbers, int64_t row) {
    if (output.rows == nullptr) return;
    for (int64_t block = 0; block < call_.blocks; ++block)
      Units::store_result(load(Units::kTag, numbers + block * kVectorBytes), output, staged_,
                          block);
    const int64_t bytes = call_.units * (output.multiplier != 0 ? 1 : 4);
    std::memcpy(output.rows + row * bytes, staged_, bytes);
  }

  const RecurrentCall& call_;
  Units math_;
  /// Of one sample's vectors.
  int64_t state_bytes_;
  std::byte* input_sums_;
  std::byte* hidden_sums_;
  std::byte* states_[2];
  std::byte* feedback_;
  std::byte* staged_;
  std::byte* widened_;
  const std::byte* feedback_rows_[kRecurrentRows] = {};
  /// The samples that are running.
  int64_t first_ = 0;
  int64_t count_ = 0;
};

inline void recurrent(const RecurrentCall& call) {
  using enum firmware::Cell;
  const auto run = [&]<firmware::Cell kCell> {
    call.is_integer ? RecurrentRun<IntegerUnits, kCell>(call).run()
                    : RecurrentRun<FloatUnits, kCell>(call).run();
  };
  if (call.cell == kLstm) run.operator()<kLstm>();
  if (call.cell == kGru) run.operator()<kGru>();
  if (call.cell == kTanh) run.operator()<kTanh>();
  if (call.cell == kRelu) RecurrentRun<FloatUnits, kRelu>(call).run();
}

}  // namespace dunnock::cpu::DUNNOCK_ISA
