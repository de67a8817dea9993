#pragma once

namespace gsyn {

/// Blocks SIGUSR1 for the calling thread and all that it starts. The signal then waits for take_save_signal, whatever
/// handler a library installs. This needs no initialised library, and returns whether it succeeded.
bool block_save_signal() noexcept;
/// Also catches the signal on any thread of a library that unblocks it.
void listen_for_save_signal();
/// Whether one has come since the last call.
bool take_save_signal();

/// SIGINT, SIGTERM and SIGHUP. A second one ends the process at once.
void listen_for_stop_signals();
bool was_told_to_stop();

}  // namespace gsyn
