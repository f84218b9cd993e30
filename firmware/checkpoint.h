// Saves and loads the trained state, on the device and at the desk. The user's flash is a ring of
// slots, and a save never touches the slot of the newest whole checkpoint.
#pragma once

#include <stdint.h>

namespace dunnock {
namespace firmware {

enum Status : int {
  kOk = 0,
  kBadArgument = -1,
  kNoCheckpoint = -2,
  kDamagedCheckpoint = -3,
  kForeignCheckpoint = -4,
  kFlashFailed = -5,
};

/// The recipe, the state and a CRC-32 of all before it follow. All is little-endian.
struct CheckpointHeader {
  static constexpr uint32_t kMagic = 0x4b434e44;  // "DNCK"
  static constexpr uint32_t kVersion = 1;

  uint32_t magic;
  uint32_t version;
  /// Of the model, and of what trains in it.
  uint32_t fingerprint[2];
  uint32_t recipe_bytes;
  uint32_t state_bytes;
  /// Each save counts one up.
  uint32_t sequence;
  /// Those in use.
  uint32_t classes;

  uint64_t total_bytes() const { return uint64_t{recipe_bytes} + state_bytes + sizeof *this + 4; }
  bool is_newer_than(const CheckpointHeader& other) const {
    return static_cast<int32_t>(sequence - other.sequence) > 0;
  }
  bool is_for_same_model(const CheckpointHeader& other) const {
    return __builtin_memcmp(this, &other, 6 * sizeof(uint32_t)) == 0;
  }
};

/// As zlib's, which it continues in the same way. It needs only a table of 64 bytes.
inline uint32_t continue_crc(uint32_t crc, const uint8_t* bytes, uint32_t count) {
  static const uint32_t kTable[] = {0x00000000, 0x1db71064, 0x3b6e20c8, 0x26d930ac,
                                    0x76dc4190, 0x6b6b51f4, 0x4db26158, 0x5005713c,
                                    0xedb88320, 0xf00f9344, 0xd6d6a3e8, 0xcb61b38c,
                                    0x9b64c2b0, 0x86d3d2d4, 0xa00ae278, 0xbdbdf21c};
  crc = ~crc;
  for (; count > 0; --count) {
    crc ^= *bytes++;
    crc = crc >> 4 ^ kTable[crc & 15];
    crc = crc >> 4 ^ kTable[crc & 15];
  }
  return ~crc;
}

/// Of any bytes followed by their own CRC.
constexpr uint32_t kCrcOfWhole = 0x2144df1c;

/// Flash has the members of the export's NAME_flash.
template <class Flash>
class Checkpoints {
 public:
  /// `own` describes this model's checkpoints, which have between so many classes in use.
  Checkpoints(const Flash& flash, const CheckpointHeader& own, uint32_t least_classes,
              uint32_t most_classes)
      : flash_(flash), own_(own), least_classes_(least_classes), most_classes_(most_classes) {}

  /// `buffer` has room for at least one unit of writing.
  Status save(const uint8_t* recipe, const uint8_t* state, uint8_t* buffer, uint32_t buffer_bytes) {
    if (!is_usable() || !flash_.write || !flash_.erase || flash_.write_bytes == 0 ||
        flash_.write_bytes > buffer_bytes || flash_.erase_bytes % flash_.write_bytes != 0) {
      return kBadArgument;
    }
    const Status found = find_newest();
    if (found == kFlashFailed) return found;
    CheckpointHeader header = own_;
    header.sequence = found == kOk ? newest_.sequence + 1 : 0;
    const uint32_t start = found == kOk ? (newest_slot_ + 1) % slots() * slot_bytes() : 0;
    for (uint32_t at = 0; at < slot_bytes(); at += flash_.erase_bytes) {
      if (flash_.erase(flash_.context, start + at) != 0) return kFlashFailed;
    }
    Writer writer = {flash_, start, buffer, 0, 0, true};
    writer.put(&header, sizeof header);
    writer.put(recipe, own_.recipe_bytes);
    writer.put(state, own_.state_bytes);
    const uint32_t crc = writer.crc;
    writer.put(&crc, sizeof crc);
    const uint8_t erased = 0xff;
    while (writer.filled != 0) writer.put(&erased, 1);
    return writer.is_sound && check(start) == kOk ? kOk : kFlashFailed;
  }

  /// It changes nothing unless it has found a whole checkpoint. If the flash then fails to give the
  /// same bytes again, the state is that of nothing learned.
  Status load(uint8_t* state, int32_t& classes) {
    if (!is_usable()) return kBadArgument;
    const Status found = find_newest();
    if (found != kOk) return found;
    uint32_t at = newest_slot_ * slot_bytes();
    uint32_t crc = 0;
    if (scan(at, sizeof own_ + own_.recipe_bytes, crc) &&
        flash_.read(flash_.context, at, state, own_.state_bytes) == 0) {
      crc = continue_crc(crc, state, own_.state_bytes);
      at += own_.state_bytes;
      if (scan(at, 4, crc) && crc == kCrcOfWhole) {
        classes = static_cast<int32_t>(newest_.classes);
        return kOk;
      }
    }
    __builtin_memset(state, 0, own_.state_bytes);
    classes = static_cast<int32_t>(least_classes_);
    return kFlashFailed;
  }

 private:
  struct Writer {
    const Flash& flash;
    uint32_t offset;
    uint8_t* buffer;
    uint32_t filled;
    uint32_t crc;
    bool is_sound;

    void put(const void* data, uint32_t count) {
      const uint8_t* bytes = static_cast<const uint8_t*>(data);
      crc = continue_crc(crc, bytes, count);
      for (; count > 0; --count) {
        buffer[filled++] = *bytes++;
        if (filled < flash.write_bytes) continue;
        is_sound = is_sound && flash.write(flash.context, offset, buffer, filled) == 0;
        offset += filled;
        filled = 0;
      }
    }
  };

  uint32_t own_bytes() const { return static_cast<uint32_t>(own_.total_bytes()); }
  uint32_t slot_bytes() const {
    return ((own_bytes() - 1) / flash_.erase_bytes + 1) * flash_.erase_bytes;
  }
  uint32_t slots() const { return flash_.bytes / slot_bytes(); }
  bool is_usable() const { return flash_.read && flash_.erase_bytes > 0 && slots() >= 2; }

  /// Moves `at` over some bytes, and adds them to `crc`.
  bool scan(uint32_t& at, uint32_t count, uint32_t& crc) const {
    uint8_t bytes[32];
    for (uint32_t part; count > 0; count -= part, at += part) {
      part = count < sizeof bytes ? count : sizeof bytes;
      if (flash_.read(flash_.context, at, bytes, part) != 0) return false;
      crc = continue_crc(crc, bytes, part);
    }
    return true;
  }

  /// Leaves the slot's header in seen_.
  Status check(uint32_t start) {
    if (flash_.read(flash_.context, start, &seen_, sizeof seen_) != 0) return kFlashFailed;
    if (seen_.magic == 0 || seen_.magic == UINT32_MAX) return kNoCheckpoint;
    if (seen_.magic != CheckpointHeader::kMagic || seen_.total_bytes() > flash_.bytes - start)
      return kDamagedCheckpoint;
    uint32_t crc = 0;
    if (!scan(start, static_cast<uint32_t>(seen_.total_bytes()), crc)) return kFlashFailed;
    if (crc != kCrcOfWhole) return kDamagedCheckpoint;
    if (!seen_.is_for_same_model(own_)) return kForeignCheckpoint;
    return seen_.classes >= least_classes_ && seen_.classes <= most_classes_ ? kOk
                                                                             : kForeignCheckpoint;
  }

  /// Without a whole checkpoint of this model, it gives the most telling of the slots' faults.
  Status find_newest() {
    Status result = kNoCheckpoint;
    for (uint32_t slot = 0; slot < slots(); ++slot) {
      const Status status = check(slot * slot_bytes());
      if (status == kFlashFailed) return status;
      if (status == kOk && (result != kOk || seen_.is_newer_than(newest_))) {
        newest_ = seen_;
        newest_slot_ = slot;
      }
      if (result != kOk && (status == kOk || status < result)) result = status;
    }
    return result;
  }

  const Flash& flash_;
  CheckpointHeader own_;
  uint32_t least_classes_;
  uint32_t most_classes_;
  CheckpointHeader seen_ = {};
  CheckpointHeader newest_ = {};
  uint32_t newest_slot_ = 0;
};

}  // namespace firmware
}  // namespace dunnock
