#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "core/blob.h"

namespace dunnock::data {

/// An archive may unpack to the larger of these bytes and this many times its own size.
constexpr int64_t kUnpackedBytesAllowed = int64_t{4} << 30;
constexpr int64_t kMostCompression = 100;

/// The files of a tar or zip archive by their paths, apart from those that are not `wanted`. A file
/// stored without compression stays a view of `archive`.
std::map<std::string, Blob> read_archive(const Blob& archive,
                                         const std::function<bool(std::string_view)>& wanted);

/// A zip archive without compression or dates.
std::string write_zip(const std::map<std::string, std::string>& files);

}  // namespace dunnock::data
