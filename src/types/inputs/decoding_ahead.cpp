#include "types/inputs/decoding_ahead.hpp"

#include <omp.h>

namespace gsyn {

Index decoding_threads() { return omp_get_max_threads(); }

}  // namespace gsyn
