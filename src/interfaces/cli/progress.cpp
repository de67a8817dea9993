#include "interfaces/cli/progress.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <string_view>
#include <utility>

#include "core/environment.hpp"

namespace gsyn {
namespace {

constexpr const char* clear_line = "\r\033[K";

bool stderr_can_redraw() { return isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb"; }

Index terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string format_duration(double seconds) {
  const auto whole = static_cast<Index>(std::ceil(seconds));
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

ProgressDisplay::ProgressDisplay(Index first_step, Index total_steps)
    : first_(first_step), total_(total_steps), on_terminal_(stderr_can_redraw()), next_due_(on_terminal_ ? 0 : 1) {}

void ProgressDisplay::clear() {
  if (std::exchange(drawn_, false)) std::cerr << clear_line;
}

void ProgressDisplay::show(Index steps, const std::string& remark) {
  const double elapsed = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (elapsed < next_due_ || steps == first_) return;
  // Plain lines thin out to one a minute, so that the log of a long job stays short.
  next_due_ = elapsed + (on_terminal_ ? 0.1 : std::clamp(elapsed / 2, 2.0, 60.0));
  const double share = static_cast<double>(steps) / static_cast<double>(total_);
  const double speed = static_cast<double>(steps - first_) / elapsed;
  const std::string text =
      fmt::format("{}step {} of {} ({:.0f}%), {:.{}f} steps/s, {} left", remark, steps, total_, std::floor(100 * share),
                  speed, speed < 100 ? 1 : 0, format_duration(static_cast<double>(total_ - steps) / speed));
  if (!on_terminal_) {
    std::cerr << text + '\n';
    return;
  }
  const Index columns = terminal_columns() - 1;
  const Index width = std::clamp<Index>(columns - std::ssize(text) - 3, 0, 24);
  std::string bar(static_cast<std::size_t>(share * static_cast<double>(width)), '#');
  bar.resize(width, '-');
  std::cerr << clear_line + ((width > 0 ? "[" + bar + "] " : "") + text).substr(0, columns);
  drawn_ = true;
}

}  // namespace gsyn
