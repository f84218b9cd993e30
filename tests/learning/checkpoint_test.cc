#include "mcu/training/checkpoint.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/random.h"

namespace dunnock::testing {
namespace {

using firmware::CheckpointHeader;
using Bytes = std::vector<uint8_t>;

constexpr uint32_t kStateBytes = 100;
constexpr std::array<uint8_t, 7> kRecipe = {1, 2, 3, 4, 5, 6, 7};

/// NOR flash whose power can fail. It fails the test if it is used against its rules.
struct Chip {
  void* context = this;
  uint32_t bytes;
  uint32_t erase_bytes;
  uint32_t write_bytes;
  int (*read)(void*, uint32_t, void*, uint32_t) = read_cells;
  int (*write)(void*, uint32_t, const void*, uint32_t) = write_cells;
  int (*erase)(void*, uint32_t) = erase_cells;

  Bytes cells = Bytes(bytes, 0xff);
  /// How many bytes can still be changed, and how many reads still work.
  int64_t power = INT64_MAX;
  int64_t reads = INT64_MAX;
  /// Whether a cut leaves noise in all the rest of the unit that was being changed.
  bool scrambles = false;
  Random random{0};

  int change(uint32_t offset, const Bytes& values) {
    const bool had_power = power >= 0;
    for (const uint8_t value : values) {
      uint8_t& cell = cells.at(offset++);
      if (--power >= 0) {
        cell = value;
      } else if (had_power && scrambles) {
        cell = static_cast<uint8_t>(random.integer(0, 255));
      }
    }
    return power >= 0 ? 0 : 1;
  }

  static int read_cells(void* context, uint32_t offset, void* data, uint32_t count) {
    Chip& chip = *static_cast<Chip*>(context);
    if (chip.power < 0 || --chip.reads < 0) return 1;
    for (uint32_t i = 0; i < count; ++i) static_cast<uint8_t*>(data)[i] = chip.cells.at(offset + i);
    return 0;
  }
  static int write_cells(void* context, uint32_t offset, const void* data, uint32_t count) {
    Chip& chip = *static_cast<Chip*>(context);
    EXPECT_TRUE(count == chip.write_bytes && offset % count == 0);
    EXPECT_EQ(std::count(&chip.cells.at(offset), &chip.cells.at(offset) + count, 0xff), count);
    const auto* values = static_cast<const uint8_t*>(data);
    return chip.change(offset, Bytes(values, values + count));
  }
  static int erase_cells(void* context, uint32_t offset) {
    Chip& chip = *static_cast<Chip*>(context);
    EXPECT_EQ(offset % chip.erase_bytes, 0);
    return chip.change(offset, Bytes(chip.erase_bytes, 0xff));
  }
};

Bytes state_number(int number) {
  Bytes state(kStateBytes);
  for (uint32_t i = 0; i < kStateBytes; ++i) state[i] = static_cast<uint8_t>(37 * number + i);
  return state;
}

/// Made anew for each call, as after a reset.
firmware::Checkpoints<Chip> checkpoints_of(const Chip& chip, uint32_t model) {
  return {chip,
          {CheckpointHeader::kMagic,
           CheckpointHeader::kVersion,
           {model, 2},
           kRecipe.size(),
           kStateBytes,
           0,
           4},
          3,
          5};
}

int save(const Chip& chip, int number, uint32_t model = 1) {
  std::array<uint8_t, 64> buffer{};
  return checkpoints_of(chip, model)
      .save(kRecipe.data(), state_number(number).data(), buffer.data(), buffer.size());
}

/// Into state number 99.
std::pair<int, Bytes> load(const Chip& chip) {
  Bytes state = state_number(99);
  int32_t classes = 3;
  const int status = checkpoints_of(chip, 1).load(state.data(), classes);
  EXPECT_EQ(classes, status == firmware::kOk ? 4 : 3);
  return {status, state};
}

std::pair<int, Bytes> loaded(int number) { return {firmware::kOk, state_number(number)}; }
std::pair<int, Bytes> unchanged(int status) { return {status, state_number(99)}; }

std::string_view copy_of(const Chip& chip) {
  return {reinterpret_cast<const char*>(chip.cells.data()), chip.bytes};
}

void cut_at_every_byte(Chip& chip, int earlier_saves) {
  const Bytes before = chip.cells;
  for (int64_t cut = 0;; ++cut) {
    chip.cells = before;
    chip.power = cut;
    const bool is_saved = save(chip, earlier_saves) == firmware::kOk;
    chip.power = INT64_MAX;
    const std::pair<int, Bytes> found = load(chip);
    if (is_saved) {
      ASSERT_GT(cut, 2 * kStateBytes);
      ASSERT_EQ(found, loaded(earlier_saves));
      return;
    }
    if (found != loaded(earlier_saves)) {
      ASSERT_EQ(found, earlier_saves > 0 ? loaded(earlier_saves - 1) : unchanged(found.first))
          << cut;
    }
    if (found.first == firmware::kOk) {
      const std::string_view at_desk = mcu::find_checkpoints(copy_of(chip)).front().state;
      ASSERT_EQ(Bytes(at_desk.begin(), at_desk.end()), found.second) << cut;
    }
    // A second cut, in the save that follows, loses nothing either; and a third save works.
    chip.power = chip.random.integer(0, kStateBytes);
    ASSERT_EQ(save(chip, 50), firmware::kFlashFailed);
    chip.power = INT64_MAX;
    ASSERT_EQ(load(chip).second, found.second) << cut;
    ASSERT_EQ(save(chip, 51), firmware::kOk);
    ASSERT_EQ(load(chip), loaded(51)) << cut;
  }
}

TEST(Checkpoints, APowerCutAtAnyByteLeavesTheLastWholeOne) {
  for (const auto& [bytes, erase_bytes, write_bytes] :
       {std::array<uint32_t, 3>{384, 64, 1}, {512, 256, 32}, {500, 16, 8}}) {
    for (const bool scrambles : {false, true}) {
      Chip chip{.bytes = bytes,
                .erase_bytes = erase_bytes,
                .write_bytes = write_bytes,
                .scrambles = scrambles};
      for (int saves = 0; saves < 5; ++saves)
        ASSERT_NO_FATAL_FAILURE(cut_at_every_byte(chip, saves));
    }
  }
}

TEST(Checkpoints, AnyFlippedBitIsFoundAndChangesNothing) {
  Chip chip{.bytes = 384, .erase_bytes = 64, .write_bytes = 4};
  EXPECT_EQ(load(chip), unchanged(firmware::kNoCheckpoint));
  ASSERT_EQ(save(chip, 1), firmware::kOk);
  for (size_t bit = 0; bit < 8 * (sizeof(CheckpointHeader) + kRecipe.size() + kStateBytes + 4);
       ++bit) {
    chip.cells[bit / 8] ^= 1 << bit % 8;
    ASSERT_EQ(load(chip), unchanged(firmware::kDamagedCheckpoint)) << bit;
    ASSERT_THROW(mcu::find_checkpoints(copy_of(chip)), Error) << bit;
    chip.cells[bit / 8] ^= 1 << bit % 8;
  }
}

TEST(Checkpoints, ThoseOfAnotherModelAreNotLoadedButMayBeReplaced) {
  Chip chip{.bytes = 384, .erase_bytes = 64, .write_bytes = 4};
  for (int number = 0; number < 3; ++number) ASSERT_EQ(save(chip, number, 7), firmware::kOk);
  EXPECT_EQ(load(chip), unchanged(firmware::kForeignCheckpoint));
  ASSERT_EQ(save(chip, 5), firmware::kOk);
  EXPECT_EQ(load(chip), loaded(5));
}

TEST(Checkpoints, AFailedReadLeavesTheOldStateOrNone) {
  Chip chip{.bytes = 384, .erase_bytes = 64, .write_bytes = 4};
  ASSERT_EQ(save(chip, 1), firmware::kOk);
  for (int64_t reads = 0;; ++reads) {
    chip.reads = reads;
    const auto [status, state] = load(chip);
    if (status == firmware::kOk) break;
    ASSERT_EQ(status, firmware::kFlashFailed);
    ASSERT_TRUE(state == state_number(99) || state == Bytes(kStateBytes)) << reads;
  }
}

TEST(Checkpoints, FlashThatCannotKeepThemSafeIsRefused) {
  for (const auto& [bytes, erase_bytes, write_bytes] : {std::array<uint32_t, 3>{383, 64, 4},
                                                        {384, 0, 4},
                                                        {384, 64, 0},
                                                        {384, 64, 24},
                                                        {512, 128, 128}}) {
    const Chip chip{.bytes = bytes, .erase_bytes = erase_bytes, .write_bytes = write_bytes};
    EXPECT_EQ(save(chip, 1), firmware::kBadArgument);
    EXPECT_EQ(chip.cells, Bytes(bytes, 0xff));
  }
}

}  // namespace
}  // namespace dunnock::testing
