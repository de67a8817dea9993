#include "interfaces/jobs/pvp_notes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/json_nesting.hpp"

namespace gsyn {
namespace {

// By PvpHeader::Kind.
std::vector<std::string> pvp_kind_names() {
  return {"dense", "sparse", "sparse_binary", "shared_weights", "own_weights"};
}

// JSON has no numbers for infinity and NaN.
nlohmann::json noted_number(double number) {
  return std::isfinite(number) ? nlohmann::json(number) : nlohmann::json(fmt::format("{}", number));
}

double number_noted_as(const nlohmann::json& value) {
  for (const char* word : {"inf", "-inf", "nan", "-nan"}) {
    if (value == word) return std::strtod(word, nullptr);
  }
  if (!value.is_number()) throw InputError(fmt::format("found a JSON {}, expected a number", value.type_name()));
  return value.get<double>();
}

Index whole_number_noted_as(const nlohmann::json& value) {
  const double number = number_noted_as(value);
  if (!(number >= 0 && number < 0x1p31) || number != std::floor(number))
    throw InputError(fmt::format("found {}, expected a whole number of 0 or more", number));
  return static_cast<Index>(number);
}

const nlohmann::json::array_t& noted_list(const nlohmann::json& value, Index length, std::string_view what) {
  if (!value.is_array()) throw InputError(fmt::format("found a JSON {}, expected a list", value.type_name()));
  if (length >= 0 && std::ssize(value) != length)
    throw InputError(fmt::format("found a list of {}, expected {}: {}", value.size(), length, what));
  return value.get_ref<const nlohmann::json::array_t&>();
}

void read_noted_kind(const nlohmann::json& value, PvpHeader& header) {
  const std::vector<std::string> names = pvp_kind_names();
  const std::string name = value.is_string() ? value.get<std::string>() : value.type_name();
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError(fmt::format("found {}, {}", quote(name), expected_one_of(name, names)));
  const bool has_weights = header.has_weights();
  header.kind = static_cast<PvpHeader::Kind>(found - names.begin());
  if (header.has_weights() != has_weights) {
    throw InputError(
        fmt::format("found {}, but the array has the axes of {}", quote(name), has_weights ? "weights" : "activity"));
  }
}

void read_noted_layer(const nlohmann::json& value, PvpHeader& header) {
  const auto& extents = noted_list(value, 3, "ny, nx and nf");
  header.patches = header.arbor_patches();
  const Index array_features = header.nf;
  header.ny = whole_number_noted_as(extents[0]);
  header.nx = whole_number_noted_as(extents[1]);
  header.nf = whole_number_noted_as(extents[2]);
  if (header.nf != array_features || header.ny > header.cells_y || header.nx > header.cells_x) {
    // Only a file that did not say how its patches lie gives that, and they then form one row.
    if (header.cells_y * header.cells_x > 1) throw InputError("it does not fit the array's cells and features");
    header.cells_y = header.cells_x = 0;
  }
  check_pvp_extents(header);
}

void read_note(const std::string& key, const nlohmann::json& value, PvpNotes& notes) {
  if (key == "kind") {
    read_noted_kind(value, notes.header);
  } else if (key == "times") {
    for (const nlohmann::json& time : noted_list(value, notes.header.frames, "one for each of the array's frames"))
      notes.times.push_back(number_noted_as(time));
  } else if (key == "layer") {
    read_noted_layer(value, notes.header);
  } else if (key == "compressed") {
    if (!value.is_boolean())
      throw InputError(fmt::format("found a JSON {}, expected true or false", value.type_name()));
    notes.header.compressed = value.get<bool>();
  } else {
    for (const nlohmann::json& entry : noted_list(value, -1, "")) {
      const auto& range = noted_list(entry, 3, "a frame, its least weight and its greatest");
      notes.ranges[whole_number_noted_as(range[0])] = {static_cast<float>(number_noted_as(range[1])),
                                                       static_cast<float>(number_noted_as(range[2]))};
    }
  }
}

}  // namespace

std::string format_pvp_notes(const PvpNotes& notes) {
  const PvpHeader& header = notes.header;
  std::vector<std::string> lines;
  const auto add = [&lines](std::string_view key, const nlohmann::json& value) {
    lines.push_back(fmt::format("  \"{}\": {}", key, value.dump()));
  };
  add("kind", pvp_kind_names()[static_cast<std::size_t>(header.kind)]);
  if (header.has_weights()) {
    add("compressed", header.compressed);
    if (header.ny != header.cells_y || header.nx != header.cells_x) add("layer", {header.ny, header.nx, header.nf});
  }
  nlohmann::json ranges = nlohmann::json::array();
  for (const auto& [frame, range] : notes.ranges)
    ranges.push_back({frame, noted_number(range[0]), noted_number(range[1])});
  if (!ranges.empty()) add("ranges", ranges);
  nlohmann::json times = nlohmann::json::array();
  for (const double time : notes.times) times.push_back(noted_number(time));
  add("times", times);
  return fmt::format("{{\n{}\n}}\n", fmt::join(lines, ",\n"));
}

PvpNotes read_pvp_notes(const std::filesystem::path& path, const PvpHeader& plain) {
  const SourceLocation location = SourceLocation::named(path.string());
  const std::string way_out = "; mend this file, or remove it to convert without it";
  // Enough for a time and a range for each frame, however they are indented.
  const Index most_bytes = (Index{16} << 20) + 256 * plain.frames;
  const Index bytes = InputFile(path).size();
  if (bytes > most_bytes) throw InputError(location, "it is too large for the array's frames" + way_out);
  const std::string text = read_text(path, bytes);
  if (nests_too_deeply(text)) throw InputError(location, "its nesting is deeper than the limit of 64 levels" + way_out);
  const auto json = nlohmann::json::parse(text, nullptr, false);
  if (!json.is_object()) throw InputError(location, "it is not a JSON object" + way_out);
  std::vector<std::string> keys{"kind", "times"};
  if (plain.has_weights()) keys.insert(keys.end(), {"compressed", "layer", "ranges"});
  PvpNotes notes{plain};
  for (const auto& [key, value] : json.items()) {
    if (std::ranges::count(keys, key) == 0)
      throw InputError(location, fmt::format("unknown key {}; {}", quote(key), expected_one_of(key, keys)));
    try {
      read_note(key, value, notes);
    } catch (const InputError& error) {
      throw InputError(location, fmt::format("{}: {}{}", key, error.what(), way_out));
    }
  }
  return notes;
}

}  // namespace gsyn
