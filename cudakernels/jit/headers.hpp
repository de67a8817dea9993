#pragma once

// The text of each family's device headers, which the build embeds.

#include <string_view>

namespace gsyn {

std::string_view update_headers();
std::string_view chain_headers();
std::string_view block_headers();
std::string_view tile_headers();
std::string_view coding_headers();
std::string_view reconstruct_headers();
std::string_view statement_headers();
std::string_view circuit_headers();
std::string_view recurrent_headers();
std::string_view gradient_headers();

}  // namespace gsyn
