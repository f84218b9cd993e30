#include "cli/signals.h"

#include <semaphore.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "core/stopping.h"

namespace dunnock::cli {
namespace {

std::atomic<bool> survives_interrupt = false;
std::atomic<bool> has_survived = false;
std::atomic<int> fatal_signal = 0;
sem_t fatal_signal_arrived;

/// A handler may do little, so it wakes a thread for the rest.
void on_signal(int number) {
  if (number == SIGINT && survives_interrupt.exchange(false)) {
    has_survived = true;
    return;
  }
  fatal_signal = number;
  sem_post(&fatal_signal_arrived);
}

void await_fatal_signal() {
  while (sem_wait(&fatal_signal_arrived) != 0) {
  }
  tidy_up_and_hold();
  std::signal(fatal_signal, SIG_DFL);
  std::raise(fatal_signal);
}

}  // namespace

void tidy_up_on_signals() {
  // A write past a limit on file size then fails, and its draft is removed.
  std::signal(SIGXFSZ, SIG_IGN);
  sem_init(&fatal_signal_arrived, 0, 0);
  std::thread(await_fatal_signal).detach();
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    // What the caller ignores, as nohup does, stays ignored.
    if (std::signal(number, on_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

void survive_one_interrupt() { survives_interrupt = true; }
bool was_interrupted() { return has_survived; }

}  // namespace dunnock::cli
