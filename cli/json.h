#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace dunnock::cli {

/// A value for --json. Only json.cc knows the library that writes it, which is slow to compile.
///
///     json["macs"] = 12;
///     json["layers"].push_back(Json::Object{{"name", "conv1"}, {"shape", shape}});
class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;
  using Value =
      std::variant<std::nullptr_t, bool, int64_t, uint64_t, double, std::string, Array, Object>;

  Json();
  Json(bool truth) : value_(truth) {}
  template <std::signed_integral Integer>
  Json(Integer number) : value_(int64_t{number}) {}
  template <std::unsigned_integral Integer>
  Json(Integer number) : value_(uint64_t{number}) {}
  /// Infinities and NaN become null.
  Json(double number) : value_(number) {}
  /// Bytes that are not UTF-8 become U+FFFD.
  Json(std::string_view text) : value_(std::string(text)) {}
  Json(const std::string& text) : value_(text) {}
  Json(const char* text) : value_(std::string(text)) {}
  Json(Object object);
  template <typename Item>
  Json(const std::vector<Item>& items) : value_(Array(items.begin(), items.end())) {}
  template <typename Item>
  Json(const std::optional<Item>& item) : Json(item ? Json(*item) : Json()) {}

  // Out of line, since every command would else compile the recursive variant's copies.
  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  /// Makes a null into an object, and adds the key at its end if it is new.
  Json& operator[](std::string_view key);
  /// Makes a null into an array.
  void push_back(Json item);

  const Value& value() const { return value_; }
  std::string text() const;

 private:
  Value value_;
};

}  // namespace dunnock::cli
