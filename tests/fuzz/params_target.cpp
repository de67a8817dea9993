#include "petavision/syntax.hpp"
#include "target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gsyn;
  try {
    const pv::ParamsFile file = pv::parse_params_file({data, data + size}, Place::named("model.params"));
    fuzz::require(file.groups.at(0).type == "HyPerCol", "the first group is no HyPerCol");
    for (const pv::Group& group : file.groups) {
      for (const pv::Setting& setting : group.settings)
        fuzz::require(group.find(setting.key) == &setting, "a group has a key twice");
    }
  } catch (const InputError& error) {
    fuzz::require(error.placed(), "an error has no place");
  }
  return 0;
}
