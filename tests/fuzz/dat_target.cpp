#include "events_target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  return gsyn::fuzz::check_recording(gsyn::read_dat_events, {data, size});
}
