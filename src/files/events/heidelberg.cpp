#include "files/events/heidelberg.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/events/event_column.hpp"
#include "files/formats/folder_search.hpp"
#include "files/formats/hdf5_file.hpp"

namespace gsyn {
namespace {

std::vector<Index> labels_in(const Hdf5File& root, Index samples) {
  std::vector<Index> labels;
  if (root.kind_of("labels") == Hdf5File::Kind::absent) return labels;
  if (root.kind_of("labels") != Hdf5File::Kind::numbers || root.shape_of("labels") != Extents{samples})
    throw InputError(fmt::format("expected {} numbers in labels, one for each sample", samples));
  for (const double label : root.numbers("labels").values) {
    if (!(label >= 0 && label < 0x1p31) || label != std::floor(label))
      throw InputError(fmt::format("sample {} has the label {}, expected a whole number from 0", labels.size(), label));
    labels.push_back(static_cast<Index>(label));
  }
  return labels;
}

// Empty unless each label has one.
std::vector<std::string> class_names_in(const Hdf5File& root, const std::vector<Index>& labels) {
  if (labels.empty() || root.kind_of("extra") != Hdf5File::Kind::group) return {};
  const Hdf5File extra = root.group("extra");
  if (extra.kind_of("keys") != Hdf5File::Kind::texts) return {};
  std::vector<std::string> names = extra.texts("keys");
  if (std::ranges::max(labels) >= std::ssize(names)) names.clear();
  return names;
}

}  // namespace

bool HeidelbergFile::is_named_so(const std::filesystem::path& path) {
  const std::string ending = extension_of(path.extension() == ".gz" ? path.stem() : path);
  return ending == ".h5" || ending == ".hdf5";
}

HeidelbergFile::HeidelbergFile(const std::filesystem::path& path, ArrayLayout layout)
    : name_(quote(path.string())), layout_(std::move(layout)) {
  with_location({}, name_, [&] {
    const Hdf5File root(path, Hdf5File::Mode::read, Hdf5File::Content::recordings);
    if (root.kind_of("spikes") == Hdf5File::Kind::group) {
      const Hdf5File spikes = root.group("spikes");
      times_ = spikes.rows("times");
      units_ = spikes.rows("units");
    }
    if (!times_ || !units_ || times_->references.size() != units_->references.size()) {
      throw InputError(
          "expected the arrays spikes/times and spikes/units, each with a row of varying length for every sample");
    }
    if (samples() == 0) throw InputError("it has no samples; expected at least one");
    if (layout_.needs_p) throw InputError("its spikes have no polarity; expected a layer such as shape: [700]");
    if (layout_.needs_y) throw InputError("its spikes have no y; expected a layer such as shape: [700]");
    if (!layout_.columns.empty()) throw InputError("remove the key columns, which is for plain .npy arrays");
    labels_ = labels_in(root, samples());
    class_names_ = class_names_in(root, labels_);
  });
  if (!layout_.microseconds && times_->type[0] == 'f') layout_.microseconds = 1'000'000;
}

std::string HeidelbergFile::name_of(Index sample) const { return fmt::format("{}, sample {}", name_, sample); }

std::vector<CameraEvent> HeidelbergFile::read(Index sample) const {
  const std::string name = name_of(sample);
  const Index count = times_->length_of(sample);
  if (const Index other = units_->length_of(sample); other != count)
    throw InputError(fmt::format("{}: found {} times and {} units, expected equally many", name, count, other));
  std::vector<CameraEvent> events;
  for (const auto& [letter, rows] : {std::pair('t', &*times_), std::pair('x', &*units_)}) {
    const std::vector<std::uint8_t> numbers = with_location({}, name, std::bind_front(&Hdf5Rows::read, rows, sample));
    events.resize(count);
    EventColumn(letter, {"", rows->type, rows->swapped}, layout_, name).fill(numbers.data(), rows->item_bytes, events);
  }
  return events;
}

}  // namespace gsyn
