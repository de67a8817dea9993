#include "results/output/page_file.hpp"

#include <fmt/core.h>
#include <zlib.h>

#include "core/error.hpp"
#include "core/text.hpp"
#include "results/output/draft_file.hpp"
#include "results/output/folder_lock.hpp"

namespace gsyn {
namespace {

std::string seal_of(std::string_view html) {
  return fmt::format("<!-- gsyn report {:08x} -->\n",
                     crc32_z(0, reinterpret_cast<const Bytef*>(html.data()), html.size()));
}

bool is_own_page(const std::filesystem::path& path) {
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(std::filesystem::symlink_status(path, unknown))) return false;
  const std::size_t seal_bytes = seal_of("").size();
  try {
    const std::string text = read_text(path, most_page_bytes);
    return text.size() > seal_bytes && text.ends_with(seal_of({text.data(), text.size() - seal_bytes}));
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void check_page_replaceable(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / page_name;
  if (!std::filesystem::exists(std::filesystem::symlink_status(path)) || is_own_page(path)) return;
  throw InputError(
      fmt::format("the report would replace {}, but gsyn did not write it, or it has changed since; move it",
                  quote(path.string())));
}

void write_page(const std::filesystem::path& folder, const std::string& html) {
  check_page_replaceable(folder);
  if (!FolderLock::is_taken(folder)) DraftFile::remove_all_in(folder);
  DraftFile draft(folder / page_name);
  draft.append(html);
  draft.append(seal_of(html));
  draft.commit();
}

void remove_own_page(const std::filesystem::path& folder) {
  if (is_own_page(folder / page_name)) std::filesystem::remove(folder / page_name);
}

}  // namespace gsyn
