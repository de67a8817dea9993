#pragma once

// The formats with one recording to a file. Each reader keeps a bounded part of its file in memory, and names the file
// in its InputErrors.

#include "files/events/array_layout.hpp"
#include "files/events/event.hpp"
#include "files/formats/file.hpp"

namespace gsyn {

/// A NumPy array of records with the fields x, y, t and p, or of rows with those columns.
void read_npy_events(const InputFile& file, const EventVisitor& visit, const ArrayLayout& layout);
/// An archive of the arrays x, y, t and p.
void read_npz_events(const InputFile& file, const EventVisitor& visit, const ArrayLayout& layout);
/// The format of N-MNIST and N-Caltech101.
void read_nmnist_events(const InputFile& file, const EventVisitor& visit);
/// The polarity events of AEDAT 2.0, 3.1 and 4.0.
void read_aedat_events(const InputFile& file, const EventVisitor& visit);
/// Prophesee's decoded events.
void read_dat_events(const InputFile& file, const EventVisitor& visit);
/// Prophesee's EVT 2.0, 2.1 and 3.0.
void read_raw_events(const InputFile& file, const EventVisitor& visit);

bool is_named_as_recording(const std::filesystem::path& path);
/// By the ending of its name.
void read_events(const std::filesystem::path& path, const EventVisitor& visit, const ArrayLayout& layout = {});

inline constexpr const char* recording_endings = ".npy, .npz, .bin, .aedat, .aedat4, .dat or .raw";

}  // namespace gsyn
