#include "core/units.h"

#include <fmt/core.h>

#include "core/shape.h"
#include "core/text.h"

namespace dunnock {

std::string three_digits(double number) {
  return fmt::format("{:.{}f}", number, number < 9.995 ? 2 : number < 99.95 ? 1 : 0);
}

std::string bytes_text(int64_t bytes) {
  if (bytes < 1024) return counted(bytes, "byte");
  const double kib = static_cast<double>(bytes) / 1024;
  return kib < 1024 ? three_digits(kib) + " KiB" : three_digits(kib / 1024) + " MiB";
}

std::string duration_text(double microseconds) {
  if (microseconds < 1) return three_digits(microseconds * 1e3) + " ns";
  if (microseconds < 1e3) return three_digits(microseconds) + " us";
  if (microseconds < 1e6) return three_digits(microseconds / 1e3) + " ms";
  return three_digits(microseconds / 1e6) + " s";
}

std::string percent_text(double percent) { return fmt::format("{:.1f}%", percent); }

std::string type_text(const TensorInfo& tensor) {
  return fmt::format("{}{}", name_of(tensor.dtype), to_string(tensor.shape));
}

std::string shortened(std::string_view text, size_t most) {
  if (text.size() <= most) return std::string(text);
  const auto character_start = [&](size_t at) {
    while (at > 0 && (text[at] & 0xc0) == 0x80) --at;
    return at;
  };
  const size_t side = (most - 3) / 2;
  return fmt::format("{}...{}", text.substr(0, character_start(side)),
                     text.substr(character_start(text.size() - side)));
}

}  // namespace dunnock
