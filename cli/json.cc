#include "cli/json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace dunnock::cli {
namespace {

struct ToLibraryJson {
  template <typename Scalar>
  nlohmann::ordered_json operator()(const Scalar& scalar) const {
    return scalar;
  }
  nlohmann::ordered_json operator()(const Json::Array& items) const {
    auto array = nlohmann::ordered_json::array();
    for (const Json& item : items) array.push_back(std::visit(*this, item.value()));
    return array;
  }
  nlohmann::ordered_json operator()(const Json::Object& members) const {
    auto object = nlohmann::ordered_json::object();
    for (const auto& [key, member] : members) object[key] = std::visit(*this, member.value());
    return object;
  }
};

}  // namespace

Json::Json() = default;
Json::Json(Object object) : value_(std::move(object)) {}
Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(const Json&) = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;

Json& Json::operator[](std::string_view key) {
  if (std::holds_alternative<std::nullptr_t>(value_)) value_ = Object();
  auto& members = std::get<Object>(value_);
  const auto found = std::ranges::find(members, key, &Object::value_type::first);
  return found != members.end() ? found->second : members.emplace_back(key, Json()).second;
}

void Json::push_back(Json item) {
  if (std::holds_alternative<std::nullptr_t>(value_)) value_ = Array();
  std::get<Array>(value_).push_back(std::move(item));
}

std::string Json::text() const {
  return std::visit(ToLibraryJson(), value_)
      .dump(-1, ' ', true, nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace dunnock::cli
