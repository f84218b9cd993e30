// What has to be tidied up if a signal ends the program, when no destructor runs. The library
// catches no signal itself.
#pragma once

#include <functional>
#include <list>
#include <mutex>

namespace dunnock {

/// Keeps an action for tidy_up_and_hold(), for as long as this lasts.
class OnStop {
 public:
  explicit OnStop(std::function<void()> action);
  OnStop(const OnStop&) = delete;
  OnStop& operator=(const OnStop&) = delete;
  ~OnStop();

 private:
  std::list<std::function<void()>>::iterator action_;
};

/// tidy_up_and_hold() waits while the result lasts.
[[nodiscard]] std::unique_lock<std::recursive_mutex> delay_stop();

/// Takes the actions, the newest first. From then on, any other thread that uses this header waits
/// for ever, so the caller has to end the program.
void tidy_up_and_hold();

}  // namespace dunnock
