#include <cmath>
#include <cstring>
#include <protozero/buffer_string.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>

#include "tests/fuzz/harness.h"

namespace dunnock::fuzz {
namespace {

using protozero::pbf_wire_type;

struct Field {
  uint32_t tag;
  pbf_wire_type type;
  /// Without its key and its length.
  std::string content;
};

std::string varint(uint64_t value) {
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, value);
  return bytes;
}

/// Empty if the bytes are no message.
std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
      if (field.type == pbf_wire_type::length_delimited) {
        field.content = reader.get_string();
      } else {
        const char* start = reader.data().data();
        reader.skip();
        field.content.assign(start, reader.data().data());
      }
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string message_of(const std::vector<Field>& fields) {
  std::string message;
  for (const Field& field : fields) {
    message += varint(field.tag << 3 | static_cast<uint32_t>(field.type));
    if (field.type == pbf_wire_type::length_delimited) message += varint(field.content.size());
    message += field.content;
  }
  return message;
}

/// By the root of its length, so that the graph gets most changes and the weights do not.
size_t some_field(const std::vector<Field>& fields, Random& random) {
  size_t chosen = 0;
  double total = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    const double weight = std::sqrt(static_cast<double>(fields[i].content.size() + 1));
    if (random.chance(weight / (total += weight))) chosen = i;
  }
  return chosen;
}

template <typename Word>
void overwrite_some_word(std::string& bytes, Word word, Random& random) {
  const auto words = static_cast<int64_t>(bytes.size() / sizeof word);
  if (words > 0)
    std::memcpy(&bytes[random.integer(0, words - 1) * sizeof word], &word, sizeof word);
}

}  // namespace

int64_t telling_integer(Random& random) {
  if (random.chance(0.7)) return random.integer(-3, random.chance(0.7) ? 5 : 40);
  constexpr std::array kBits = {7, 8, 10, 15, 16, 29, 30, 31, 32, 62, 63};
  const uint64_t power = uint64_t{1} << kBits[random.integer(0, kBits.size() - 1)];
  const uint64_t near = power + random.integer(-1, 1);
  return static_cast<int64_t>(random.chance(0.3) ? -near : near);
}

float telling_float(Random& random) {
  constexpr std::array kEdges = {0.0F, -0.0F, NAN, INFINITY, -INFINITY, 3.4e38F, 1e-45F, -1.0F};
  if (random.chance(0.5)) return kEdges[random.integer(0, kEdges.size() - 1)];
  return std::ldexp(1.0F, static_cast<int>(random.integer(-140, 127)));
}

std::string with_damage(std::string_view bytes, Random& random) {
  std::string damaged(bytes);
  const int64_t kind = random.integer(0, 19);
  if (kind == 0) {
    damaged.resize(random.integer(0, std::ssize(bytes)));
  } else if (kind < 7) {
    const auto byte = static_cast<uint8_t>(kind < 4 ? telling_integer(random) : random.next());
    overwrite_some_word(damaged, byte, random);
  } else if (kind < 14) {
    overwrite_some_word(damaged, static_cast<int32_t>(telling_integer(random)), random);
  } else if (kind < 17) {
    overwrite_some_word(damaged, telling_integer(random), random);
  } else {
    overwrite_some_word(damaged, telling_float(random), random);
  }
  return damaged;
}

std::string with_other_number(std::string_view text, Random& random) {
  constexpr std::string_view kDigits = "0123456789";
  const size_t first = text.find_first_of(kDigits, random.integer(0, std::ssize(text)));
  if (first == text.npos || random.chance(0.3)) return with_damage(text, random);
  const size_t length = text.find_first_not_of(kDigits, first) - first;
  return std::string(text).replace(first, length,
                                   random.chance(0.8) ? std::to_string(telling_integer(random))
                                                      : std::to_string(telling_float(random)));
}

std::string with_other_field(std::string_view message, Random& random) {
  std::vector<Field> fields = fields_of(message);
  if (fields.empty()) return with_damage(message, random);
  const size_t index = some_field(fields, random);
  Field& field = fields[index];
  if (random.chance(0.04)) {
    fields.erase(fields.begin() + index);
  } else if (random.chance(0.04)) {
    fields.push_back(Field(field));
  } else if (random.chance(0.01)) {
    field.tag = random.integer(1, 20);
  } else if (field.type == pbf_wire_type::length_delimited) {
    field.content = with_other_field(field.content, random);
  } else if (field.type == pbf_wire_type::varint) {
    field.content = varint(telling_integer(random));
  } else {
    overwrite_some_word(field.content, telling_float(random), random);
  }
  return message_of(fields);
}

}  // namespace dunnock::fuzz
