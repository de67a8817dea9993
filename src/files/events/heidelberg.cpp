#include "files/events/heidelberg.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/events/event_column.hpp"
#include "files/formats/folder_search.hpp"

namespace gsyn {
namespace {

constexpr Index most_samples_of_file = Index{1} << 24;
constexpr const char* expected_layout =
    "expected the arrays spikes/times and spikes/units, each with a row of varying length for every sample";

// The messages of an Hdf5File lack the name of the file.
template <class Action>
auto naming(const std::string& name, const Action& action) {
  return with_location({}, name, action);
}

}  // namespace

bool HeidelbergFile::is_named_so(const std::filesystem::path& path) {
  const std::string ending = extension_of(path.extension() == ".gz" ? path.stem() : path);
  return ending == ".h5" || ending == ".hdf5";
}

HeidelbergFile::HeidelbergFile(const std::filesystem::path& path, ArrayLayout layout)
    : name_(quote(path.string())),
      layout_(std::move(layout)),
      root_(naming(name_, [&] { return Hdf5File(path, Hdf5File::Mode::read, Hdf5File::Content::recordings); })),
      spikes_(naming(name_, [&] {
        if (root_.kind_of("spikes") != Hdf5File::Kind::group) throw InputError(expected_layout);
        return root_.group("spikes");
      })) {
  naming(name_, [&] {
    const std::optional<Index> rows = spikes_.rows_of("times");
    if (!rows || spikes_.rows_of("units") != rows) throw InputError(expected_layout);
    if (*rows == 0 || *rows > most_samples_of_file)
      throw InputError(fmt::format("found {} samples, expected 1 to {}", *rows, most_samples_of_file));
    if (layout_.needs_p) throw InputError("its spikes have no polarity; expected a layer such as shape: [700]");
    if (layout_.needs_y) throw InputError("its spikes have no y; expected a layer such as shape: [700]");
    if (!layout_.columns.empty()) throw InputError("remove the key columns, which is for plain .npy arrays");
    samples_ = *rows;
  });
}

std::vector<Index> HeidelbergFile::labels() const {
  return naming(name_, [&] {
    std::vector<Index> labels;
    if (root_.kind_of("labels") == Hdf5File::Kind::absent) return labels;
    if (root_.kind_of("labels") != Hdf5File::Kind::numbers || root_.shape_of("labels") != Extents{samples_})
      throw InputError(fmt::format("expected {} numbers in labels, one for each sample", samples_));
    for (const double label : root_.numbers("labels").values) {
      if (!(label >= 0 && label < 0x1p31) || label != std::floor(label))
        throw InputError(
            fmt::format("sample {} has the label {}, expected a whole number from 0", labels.size(), label));
      labels.push_back(static_cast<Index>(label));
    }
    return labels;
  });
}

std::vector<std::string> HeidelbergFile::class_names() const {
  return naming(name_, [&] {
    if (root_.kind_of("extra") != Hdf5File::Kind::group) return std::vector<std::string>();
    const Hdf5File extra = root_.group("extra");
    return extra.kind_of("keys") == Hdf5File::Kind::texts ? extra.texts("keys") : std::vector<std::string>();
  });
}

std::string HeidelbergFile::name_of(Index sample) const { return fmt::format("{}, sample {}", name_, sample); }

std::vector<CameraEvent> HeidelbergFile::read(Index sample) const {
  const std::string name = name_of(sample);
  const auto [times, units] = naming(name, [&] {
    // HDF5 trusts a row's length, so a damaged one must be found first.
    const Index count = spikes_.row_length("times", sample);
    if (const Index other = spikes_.row_length("units", sample); other != count)
      throw InputError(fmt::format("found {} times and {} units, expected equally many", count, other));
    return std::pair(spikes_.row("times", sample), spikes_.row("units", sample));
  });
  ArrayLayout layout = layout_;
  if (!layout.microseconds && times.type[0] == 'f') layout.microseconds = 1'000'000;
  std::vector<CameraEvent> events(times.length);
  for (const auto& [letter, row] : {std::pair('t', &times), std::pair('x', &units)}) {
    EventColumn column(letter, {letter == 't' ? "times" : "units", row->type, row->swapped}, layout, name);
    if (!events.empty()) column.fill(row->bytes.data(), std::ssize(row->bytes) / row->length, events);
  }
  return events;
}

}  // namespace gsyn
