#include <iostream>

#include "cli/commands.hpp"
#include "core/text.hpp"
#include "jobs/convert_model.hpp"
#include "petavision/translate.hpp"

namespace gsyn {

void convert_file(const ModelOptions& options, const std::filesystem::path& to, const ArrayConversion& conversion) {
  if (!pv::is_model_file(options.file)) {
    std::cout << convert_array(options.file, to, conversion) << '\n';
    return;
  }
  if (to.extension() != ".yaml" && to.extension() != ".yml")
    throw InputError("found " + quote(to.string()) + ", expected a name that ends in .yaml for a model");
  if (conversion.sparse || conversion.compressed)
    throw InputError("--sparse and --compressed are for writing a .pvp file");
  std::cout << convert_model(options, to) << '\n';
}

}  // namespace gsyn
