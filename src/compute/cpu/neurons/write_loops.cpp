// write_loops FILE FILE writes the C++ of the built-in neurons, so that they need no compiler at run time.

#include <fmt/core.h>

#include <fstream>
#include <iostream>

#include "compute/cpu/neurons/loop_text.hpp"
#include "neurons/built_in.hpp"

namespace gsyn::cpu {
namespace {

void write_loops(std::span<char*> files) {
  std::vector<equations::Step> steps = equations::built_in_steps();
  std::erase_if(steps, std::not_fn(has_plain_loop));
  for (std::size_t half = 0; half < files.size(); ++half) {
    std::string loops;
    std::string table;
    for (std::size_t i = half; i < steps.size(); i += files.size()) {
      loops += fmt::format("struct Loop{} {{\nGSYN_INLINE static unsigned run_loop(const Run& run) {{\n{}}}\n}};\n", i,
                           loop_text(steps[i]));
      table += fmt::format("    {{{:#x}U, run_with_vectors<Loop{}>}},\n", steps[i].fingerprint(), i);
    }
    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(files[half]);
    file << fmt::format(R"(#include "compute/cpu/neurons/built_in_loops.hpp"
namespace gsyn::cpu {{
namespace {{
{}constexpr BuiltInLoop table[]{{
{}}};
}}
std::span<const BuiltInLoop> built_in_loops_{}() {{ return table; }}
}}
)",
                        loops, table, half);
    file.close();
  }
}

}  // namespace
}  // namespace gsyn::cpu

int main(int count, char** arguments) {
  try {
    gsyn::cpu::write_loops(std::span(arguments, count).subspan(1));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
