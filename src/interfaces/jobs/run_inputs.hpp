#pragma once

// How a sweep knows that a finished run need not be done again.

#include <nlohmann/json_fwd.hpp>

#include "interfaces/jobs/job.hpp"
#include "runtime/checkpoint/fingerprints.hpp"

namespace gsyn {

/// What a run reads apart from its params, for its run.json.
nlohmann::ordered_json inputs_of(const Job& job, const Fingerprints& data);

enum class EarlierRun : Index {
  unfinished,  ///< or with other params, of which its checkpoints may still fit
  stale,       ///< finished, but on other data
  finished,    ///< with the same params on the same data, at no lower precision
};

EarlierRun earlier_run_in(const std::filesystem::path& folder, Model model, const std::string& precision,
                          Checksums& checksums);

}  // namespace gsyn
