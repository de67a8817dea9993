// The cases that scripts/make_op_cases.py stored.

#include <fstream>
#include <nlohmann/json.hpp>
#include <set>

#include "families.hpp"

namespace gsyn::test {
namespace {

Arrays read_arrays(const nlohmann::json& stored, bool batched) {
  Arrays arrays;
  for (const auto& item : stored.items()) {
    const TensorShape shape{item.value().at("shape"), Format::nchw, batched || item.key().ends_with("weights")};
    arrays[item.key()] = {shape, item.value().at("values")};
  }
  return arrays;
}

class StoredTest : public OpsTest {};

TEST_P(StoredTest, EveryOperationMatchesPyTorch) {
  std::ifstream file("tests/ops/pytorch_cases.json");
  ASSERT_TRUE(file) << "run this from the root of the project";
  Context context = make_context();
  std::set<std::string> seen;
  for (const auto& stored : nlohmann::json::parse(file)) {
    const Family& of = family(stored.at("family"));
    SCOPED_TRACE(of.name + " " + stored.at("options").dump());
    seen.insert(of.name);
    const Arrays expected = read_arrays(stored.at("outputs"), stored.at("batched"));
    Case problem{{stored.at("options")}, read_arrays(stored.at("inputs"), stored.at("batched"))};
    if (expected.contains("winners")) problem.arrays["winners"] = expected.at("winners");
    for (const Pass& pass : of.passes) {
      Case own = problem;
      if (std::ranges::count(pass.outputs, "winners") > 0) own.arrays.erase("winners");
      // The inputs are multiples of 1/16, which every floating type holds.
      for (const ElementType type : floating_types) {
        for (const Format format : {Format::nhwc, Format::nchw}) {
          const Setting setting{type, [format] { return Placement{format}; }};
          for (const auto& [name, found] : run(backend(), context, of, pass, own, setting)) {
            EXPECT_TRUE(agrees(found, expected.at(name), type_of(pass, name, type)))
                << pass.function << ": " << name << " in " << element_name(type);
          }
        }
      }
    }
  }
  EXPECT_EQ(seen.size(), families().size());
}

GSYN_TEST_ALL_ROUTES(StoredTest);

}  // namespace
}  // namespace gsyn::test
