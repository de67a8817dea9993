#pragma once

// How far each probe's file had got at a checkpoint.

#include "files/formats/hdf5_file.hpp"
#include "results/output/output_folder.hpp"

namespace gsyn {

/// Waits until the files are on the disk. Returns false if one of them has lost something for good.
bool sync_probe_files(const OutputFolder& folder);
/// With what each has yet to get, after a write has failed.
void save_probe_files(Hdf5File& checkpoint, const OutputFolder& folder);
/// Without that, a checkpoint gives weights, but no run can go on from it.
void leave_out_probe_files(Hdf5File& checkpoint);
bool has_probe_files(const Hdf5File& checkpoint);
/// Makes the folder go on with the file as it was. Returns false if the checkpoint does not know it.
bool restore_probe_file(const Hdf5File& checkpoint, const std::string& name, OutputFolder& folder);

}  // namespace gsyn
