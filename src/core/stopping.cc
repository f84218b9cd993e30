#include "core/stopping.h"

#include <utility>

namespace dunnock {
namespace {

std::list<std::function<void()>>& stop_actions() {
  static std::list<std::function<void()>> actions;
  return actions;
}

}  // namespace

OnStop::OnStop(std::function<void()> action) {
  const auto delay = delay_stop();
  action_ = stop_actions().insert(stop_actions().begin(), std::move(action));
}

OnStop::~OnStop() {
  const auto delay = delay_stop();
  stop_actions().erase(action_);
}

std::unique_lock<std::recursive_mutex> delay_stop() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

void tidy_up_and_hold() {
  delay_stop().release();
  for (const auto& action : stop_actions()) action();
}

}  // namespace dunnock
