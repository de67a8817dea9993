#pragma once

// The file formats of recordings. Each reader keeps a bounded part of its file in memory, and names the file in its
// InputErrors.

#include "files/events/event.hpp"
#include "files/formats/file.hpp"

namespace gsyn {

/// A NumPy array of records with the fields x, y, t and p.
void read_npy_events(const InputFile& file, const EventVisitor& visit);
/// The format of N-MNIST and N-Caltech101.
void read_nmnist_events(const InputFile& file, const EventVisitor& visit);
/// The valid polarity events of AEDAT 3.1.
void read_aedat_events(const InputFile& file, const EventVisitor& visit);

bool is_named_as_recording(const std::filesystem::path& path);
/// By the ending of its name.
void read_events(const std::filesystem::path& path, const EventVisitor& visit);

inline constexpr const char* recording_endings = ".npy, .bin or .aedat";

}  // namespace gsyn
