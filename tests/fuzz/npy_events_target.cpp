#include "events_target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gsyn;
  for (const ArrayLayout& layout : {ArrayLayout{}, ArrayLayout{.columns = "xypt", .microseconds = 1000},
                                    ArrayLayout{.microseconds = 1'000'000, .needs_y = false, .needs_p = false}}) {
    fuzz::check_recording([&](const auto& file, const auto& visit) { read_npy_events(file, visit, layout); },
                          {data, size});
  }
  return 0;
}
