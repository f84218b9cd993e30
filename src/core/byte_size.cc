#include "core/byte_size.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "core/text.h"

namespace dunnock {

int64_t size_in_bytes(std::string_view text) {
  const std::string lower = lower_case(trimmed(text));
  const size_t digits = std::min(lower.find_first_not_of("0123456789."), lower.size());
  const std::string_view unit = trimmed(std::string_view(lower).substr(digits));
  const int power = unit == "k" || unit == "kb" || unit == "kib"   ? 10
                    : unit == "m" || unit == "mb" || unit == "mib" ? 20
                                                                   : 0;
  const std::string number = lower.substr(0, digits);
  const double bytes = power == 0 ? static_cast<double>(parse_integer(number).value_or(0))
                                  : std::ldexp(parse_float(number).value_or(0), power);
  if ((power == 0 && !unit.empty() && unit != "b") || bytes < 1 || bytes > 0x1p32) {
    refuse("'{}' is not a size from 1 byte to 4096M; write it as 36000, 64K or 1M", text);
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace dunnock
