#include "runtime/checkpoint/fingerprints.hpp"

#include <fmt/core.h>

#include <charconv>

#include "core/text.hpp"
#include "runtime/checkpoint/checksum.hpp"
#include "runtime/checkpoint/identity.hpp"

namespace gsyn {
namespace {

// The costs of reading a set, in bytes.
constexpr double cost_of_opening = 16 << 10;
constexpr double most_read_at_once = 16 << 20;
constexpr double most_waited_for = 1 << 30;
constexpr std::string_view without = "without ";

double reading_cost(const DataFiles& data) {
  double cost = 0;
  for (const FileStamp& stamp : data.stamps()) cost += cost_of_opening + static_cast<double>(stamp.bytes);
  return cost;
}

std::string name_within(const DataFiles& data, std::size_t i) {
  if (data.folder().empty()) return "";
  return std::filesystem::absolute(data.paths()[i]).lexically_relative(data.folder()).string();
}

std::string stamp_of_set(const DataFiles& data, std::optional<std::size_t> left_out = {}) {
  unsigned long sum = 0;
  for (std::size_t i = 0; i < data.paths().size(); ++i) {
    if (i != left_out) sum = checksum(std::as_bytes(std::span(&data.stamps()[i], 1)), sum);
    sum = checksum(std::as_bytes(std::span(data.paths()[i].filename().native())), sum);
    const std::string name = name_within(data, i);
    sum = checksum(std::as_bytes(std::span(name)), sum);
  }
  return fmt::format("stamp {:08x}", sum);
}

std::vector<std::uint32_t> checksums_of_set(const DataFiles& data, const std::stop_token& stop) {
  constexpr Index between_looks = Index{16} << 20;
  std::vector<std::uint32_t> sums;
  for (std::size_t i = 0; i < data.paths().size(); ++i) {
    const Index bytes = data.stamps()[i].bytes;
    const std::string heading = fmt::format("{} {}\n", name_within(data, i), bytes);
    unsigned long sum = checksum(std::as_bytes(std::span(heading)));
    try {
      const InputFile file(data.paths()[i]);
      for (Index first = 0; first < bytes && !stop.stop_requested(); first += between_looks)
        sum = checksum(file, {first, std::min(first + between_looks, bytes)}, sum);
    } catch (const InputError&) {
      return {};
    }
    if (stop.stop_requested() || !data.is_unchanged(i)) return {};
    sums.push_back(static_cast<std::uint32_t>(sum));
  }
  return sums;
}

std::string_view checksum_in(std::string_view text) {
  return text.substr(std::min(text.find(" checksum"), text.size()));
}

}  // namespace

Checksums::~Checksums() { stop_.request_stop(); }

Checksums::Result Checksums::start(const std::shared_ptr<const DataFiles>& data, const std::string& stamp) {
  Result& result = results_[stamp + data->paths().front().string()];
  if (result.valid()) return result;
  const bool is_small = reading_cost(*data) <= most_read_at_once;
  // Where no thread can be started, a large set waits until its checksum is needed.
  result = std::async(is_small ? std::launch::deferred : std::launch::async | std::launch::deferred,
                      [data, stop = stop_.get_token()] { return checksums_of_set(*data, stop); });
  if (is_small) result.wait();
  return result;
}

Fingerprints::Fingerprints(const Model& model, Checksums& checksums, bool with_plugins) : checksums_(&checksums) {
  for_each_scalar(model.resolved, [&](const std::string& key, const Value& value) {
    if (key == "simulation.weights_from" || (!with_plugins && key.starts_with("plugins"))) return;
    const auto [first, end] = model.scope.data.equal_range(value.text);
    for (auto entry = first; entry != end; ++entry) {
      // A list of images stands for itself, and for them.
      sets_.emplace(key + std::string(std::distance(first, entry), '+'),
                    DataSet{value.text, stamp_of_set(*entry->second), reading_cost(*entry->second) > most_waited_for,
                            entry->second});
    }
  });
}

void Fingerprints::start_small() const {
  for (const auto& [key, set] : sets_) {
    if (reading_cost(*set.files) <= most_read_at_once) checksums_->start(set.files, set.stamp);
  }
}

void Fingerprints::start_all() const {
  for (const auto& [key, set] : sets_) {
    if (set.known.empty()) checksums_->start(set.files, set.stamp);
  }
}

void Fingerprints::leave_out_damaged(const std::string& error) {
  for (auto& [key, set] : sets_) {
    const std::vector<std::filesystem::path>& paths = set.files->paths();
    for (std::size_t i = 0; paths.size() > 1 && i < paths.size(); ++i) {
      if (error.find(quote(paths[i].string())) == std::string::npos || !set.files->is_unchanged(i)) continue;
      set.damaged = i;
      set.known.clear();
    }
  }
}

std::string Fingerprints::start_of(const DataSet& set) {
  return set.damaged ? fmt::format("{}{} {}", without, *set.damaged, stamp_of_set(*set.files, set.damaged)) : set.stamp;
}

std::string Fingerprints::text_of(const DataSet& set, bool waits) const {
  if (!set.known.empty()) return set.known;
  const Checksums::Result result = checksums_->start(set.files, set.stamp);
  if (waits) result.wait();
  if (result.wait_for(std::chrono::seconds(0)) != std::future_status::ready || result.get().empty())
    return start_of(set);
  std::vector<std::uint32_t> sums = result.get();
  if (set.damaged && *set.damaged < sums.size()) sums[*set.damaged] = 0;
  return fmt::format("{} checksum {:08x}", start_of(set), checksum(std::as_bytes(std::span(sums))));
}

DataRecord Fingerprints::record() const {
  DataRecord record;
  for (const auto& [key, set] : sets_) record[key] = text_of(set, !set.is_huge);
  return record;
}

std::optional<std::string> Fingerprints::change_since(const DataRecord& saved) {
  for (auto& [key, set] : sets_) {
    const auto found = saved.find(key);
    const std::string before = found != saved.end() ? found->second : "";
    const bool has_checksum = !checksum_in(before).empty();
    DataSet as_before = set;
    if (before.starts_with(without))
      std::from_chars(before.data() + without.size(), before.data() + before.size(), as_before.damaged.emplace());
    if (before.starts_with(start_of(as_before)) && (set.is_huge || !has_checksum)) {
      if (has_checksum && !as_before.damaged) set.known = before;
      continue;
    }
    if (has_checksum && checksum_in(before) == checksum_in(text_of(as_before, true))) continue;
    return fmt::format(
        "the data of {}, {}, {}", quote(key.substr(0, key.find_last_not_of('+') + 1)), quote(set.path),
        has_checksum ? "has changed" : "has been changed or moved, and the run had not yet taken its checksum");
  }
  return std::nullopt;
}

}  // namespace gsyn
