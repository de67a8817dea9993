#include "results/output/draft_file.hpp"

#include <fmt/core.h>

#include <chrono>

#include "core/text.hpp"
#include "results/output/page_file.hpp"
#include "results/output/run_record.hpp"

namespace gsyn {

template <class Work>
void DraftFile::attempt(const Work& work) {
  try {
    if (!failure_) work();
  } catch (const std::system_error& error) {
    failure_ = error.code();
  }
}

DraftFile::DraftFile(std::filesystem::path path)
    : path_(std::move(path)),
      draft_(path_.parent_path() / fmt::format(".{}.{}", path_.filename().string(),
                                               std::chrono::system_clock::now().time_since_epoch().count())) {
  attempt([this] { file_.emplace(draft_); });
}

DraftFile::~DraftFile() {
  if (std::error_code committed; file_) std::filesystem::remove(draft_, committed);
}

void DraftFile::append(std::span<const std::byte> bytes) {
  attempt([&] { file_->append(bytes); });
}

void DraftFile::commit() {
  attempt([this] {
    file_->close();
    sync_to_disk(draft_);
    std::filesystem::rename(draft_, path_);
  });
  if (failure_) throw std::system_error(failure_, "cannot write " + quote(path_.string()));
}

std::string DraftFile::target_of(const std::filesystem::path& file) {
  constexpr std::size_t digits_of_time = 19;
  const std::string stem = file.stem().string();
  const std::string number = file.extension().string();
  const bool is_draft = stem.starts_with('.') && number.size() == 1 + digits_of_time &&
                        number.find_first_not_of("0123456789", 1) == std::string::npos;
  return is_draft ? stem.substr(1) : "";
}

void DraftFile::remove_all_in(const std::filesystem::path& folder) {
  for (const std::filesystem::directory_entry& entry : std::filesystem::directory_iterator(folder)) {
    if (const std::string name = target_of(entry.path());
        name == record_name || name == page_name || name.ends_with(weights_ending))
      std::filesystem::remove(entry.path());
  }
}

}  // namespace gsyn
