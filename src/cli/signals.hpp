#pragma once

namespace gsyn {

/// SIGUSR1, which would otherwise end the process.
void listen_for_save_signal();
/// Whether one has come since the last call.
bool take_save_signal();

/// SIGINT, SIGTERM and SIGHUP. A second one ends the process at once.
void listen_for_stop_signals();
bool was_told_to_stop();

}  // namespace gsyn
