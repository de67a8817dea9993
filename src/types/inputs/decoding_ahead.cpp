#include "types/inputs/decoding_ahead.hpp"

#include <omp.h>

namespace gsyn {

Index decoding_threads() { return omp_get_max_threads(); }

SampleReader decoding_ahead(BatchesAhead<float>::Decode decode, const SampleSchedule& schedule,
                            const SamplePart& part) {
  return [ahead = std::make_shared<BatchesAhead<float>>(std::move(decode), schedule, part)](auto frames) {
    for (const auto& [step, out] : frames) ahead->read(step, out);
  };
}

}  // namespace gsyn
