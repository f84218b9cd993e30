#include "data/unicode.h"

#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdlib>
#include <memory>

#include "core/error.h"
#include "core/text.h"
#include "data/spool.h"

namespace dunnock::data {
namespace {

Blob from_utf16(const Blob& file) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", "UTF-16"),
                                                          iconv_close);
  Spool text;
  std::string block(1 << 16, '\0');
  char* from = const_cast<char*>(file.bytes.data());
  for (size_t left = file.bytes.size(); left > 0;) {
    const char* start = from;
    char* to = block.data();
    size_t room = block.size();
    if (iconv(converter.get(), &from, &left, &to, &room) != 0 && errno != E2BIG) {
      refuse("is not UTF-16 text from byte {} on", from - file.bytes.data());
    }
    text.append({block.data(), to});
    file.mark_read({start, from});
  }
  return text.finish();
}

/// ASCII needs no mapping, and bytes that are not UTF-8 have none.
std::string mapped(std::string_view name, int options) {
  if (std::ranges::all_of(name, isascii)) return std::string(name);
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name),
                   &result, static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  return size < 0 ? std::string(name) : std::string(result, result + size);
}

}  // namespace

Blob utf8_text(const Blob& file) {
  const bool is_utf16 = file.bytes.starts_with("\xff\xfe") || file.bytes.starts_with("\xfe\xff");
  const Blob text = is_utf16 ? from_utf16(file) : file;
  if (const size_t zero = text.bytes.substr(0, 4096).find('\0'); zero != text.bytes.npos) {
    refuse("is not text: line {} has a zero byte. Save it as UTF-8",
           1 + std::ranges::count(text.bytes.substr(0, zero), '\n'));
  }
  return text.part(text.bytes.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

std::string composed(std::string_view name) { return mapped(name, UTF8PROC_COMPOSE); }

std::string caseless(std::string_view name) {
  constexpr int kOptions = UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE;
  return lower_case(mapped(name, kOptions));
}

}  // namespace dunnock::data
