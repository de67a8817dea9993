#include <algorithm>

#include "frontends/petavision/translate.hpp"
#include "target.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace gsyn;
  try {
    const pv::ParamsFile file = pv::parse_params_file({data, data + size}, SourceLocation::named("model.params"));
    fuzz::require(file.groups.at(0).type == "HyPerCol", "the first group is no HyPerCol");
    for (const pv::Group& group : file.groups) {
      for (const pv::Setting& setting : group.settings)
        fuzz::require(group.find(setting.key) == &setting, "a group has a key twice");
    }
    constexpr Index most_values = 1 << 12;
    const Value params = pv::translate(file, file.groups[0].location).params;
    const auto arrays = held_arrays(params);
    // An array may be made together with others of its group.
    if (std::ranges::any_of(arrays, [](const auto& named) { return checked_count(named.second->shape) > most_values; }))
      return 0;
    for (const auto& [name, array] : arrays) {
      const std::vector<float> values = with_location(params.location, name, array->make);
      fuzz::require(std::ssize(values) == checked_count(array->shape), "an array does not fill its shape");
    }
  } catch (const InputError& error) {
    fuzz::require(error.placed(), "an error has no place");
  }
  return 0;
}
