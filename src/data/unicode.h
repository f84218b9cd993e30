#pragma once

#include <string>
#include <string_view>

#include "core/blob.h"

namespace dunnock::data {

/// A text file's contents as UTF-8, without the byte order mark. Only that mark makes it UTF-16.
Blob utf8_text(const Blob& file);

/// With accents joined to their letters (NFC), which macOS keeps apart in the names of files.
std::string composed(std::string_view name);

/// What names have in common that differ only in letter case or in how Unicode spells them.
std::string caseless(std::string_view name);

}  // namespace dunnock::data
