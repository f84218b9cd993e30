#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace dunnock {

/// Lowers ASCII letters and leaves other bytes alone.
std::string lower_case(std::string_view text);
/// Without white space at either end.
std::string_view trimmed(std::string_view text);
std::vector<std::string_view> split_at(std::string_view text, char separator);

/// The number that is the whole of the text, if it is one.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<float> parse_float(std::string_view text);

/// "a, b, c", or past `most` of them "a, b and 7 more".
std::string listed(const std::vector<std::string>& names, size_t most = 8);
/// "1 sample" or "1,200 samples".
std::string counted(int64_t count, std::string_view noun, std::string_view plural = {});
/// "1,200".
std::string with_commas(int64_t count);

/// Writes as `prefix` and two hex digits each byte of a control character, each byte that is not
/// UTF-8, and each byte that is in `also`.
std::string escaped(std::string_view text, std::string_view prefix = "\\x",
                    std::string_view also = {});

}  // namespace dunnock
