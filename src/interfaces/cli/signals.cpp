#include "interfaces/cli/signals.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

namespace gsyn {
namespace {

std::atomic<bool> save_requested = false;
std::atomic<bool> stop_requested = false;

void require_handled(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot handle signals");
}

void handle(int signal, void (*handler)(int), unsigned flags) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = static_cast<int>(flags);
  require_handled(sigaction(signal, &action, nullptr) == 0);
}

sigset_t only_save_signal() noexcept {
  sigset_t signals{};
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  return signals;
}

}  // namespace

bool block_save_signal() noexcept {
  const sigset_t signals = only_save_signal();
  return sigprocmask(SIG_BLOCK, &signals, nullptr) == 0;
}

void listen_for_save_signal() {
  require_handled(block_save_signal());
  handle(
      SIGUSR1, [](int /*signal*/) { save_requested = true; }, SA_RESTART);
}

bool take_save_signal() {
  const sigset_t signals = only_save_signal();
  const timespec no_wait{};
  const bool was_pending = sigtimedwait(&signals, nullptr, &no_wait) == SIGUSR1;
  require_handled(was_pending || errno == EAGAIN || errno == EINTR);
  return save_requested.exchange(false) || was_pending;
}

void listen_for_stop_signals() {
  struct sigaction hangup {};
  require_handled(sigaction(SIGHUP, nullptr, &hangup) == 0);
  const bool under_nohup = hangup.sa_handler == SIG_IGN;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (signal != SIGHUP || !under_nohup)
      handle(
          signal, [](int /*signal*/) { stop_requested = true; }, SA_RESETHAND | SA_RESTART);
  }
  // The results matter more than a reader of the messages that has gone away.
  handle(SIGPIPE, SIG_IGN, 0);
}

bool was_told_to_stop() { return stop_requested; }

}  // namespace gsyn
