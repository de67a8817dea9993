#include "compute/ops/staging.hpp"

#include <gmock/gmock.h>

namespace gsyn {
namespace {

TEST(BatchSlices, CoverEachSampleOnceWithTheirOwnPlan) {
  for (Index largest = 1; largest < 12; ++largest) {
    const Layout layout = Layout::nhwc({10, 1, 1, 1, 3});
    std::vector<int> visits(layout.extent.n);
    const auto plan = [&visits, largest](const Signature& slice) {
      const Index planned = slice.inputs[0].extent.n;
      EXPECT_LE(planned, largest);
      return Kernel{[&visits, planned](const Binding& io) {
        const Layout& part = io.outputs[0].layout;
        EXPECT_EQ(part.extent.n, planned);
        for (Index n = 0; n < planned; ++n) ++visits.at(part.offset / 3 + n);
      }};
    };
    in_batch_slices({{layout}, {layout}, {}}, largest, plan).value().launch({{{nullptr, layout}}, {{nullptr, layout}}});
    EXPECT_THAT(visits, ::testing::Each(1)) << "slices of " << largest;
  }
}

}  // namespace
}  // namespace gsyn
