#include "frontends/nir/hdf5_group.hpp"

#include <fmt/core.h>
#include <hdf5.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/file.hpp"

namespace gsyn::nir {
namespace {

constexpr Index most_numbers = Index{1} << 28;
// A text takes about the memory of this many numbers.
constexpr Index text_weight = 64;

Hdf5Handle varying_text(H5T_cset_t letters) {
  const hid_t type = H5Tcopy(H5T_C_S1);
  if (type >= 0 && H5Tset_size(type, H5T_VARIABLE) >= 0 && H5Tset_cset(type, letters) >= 0) return {type, H5Tclose};
  const Hdf5Handle useless(type, H5Tclose);
  return {H5I_INVALID_HID, H5Tclose};
}

}  // namespace

struct Hdf5Group::File {
  File(std::filesystem::path where, bool is_new)
      : path(std::move(where)),
        writes(is_new),
        id(writes ? H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, hdf5_access())
                  : H5Fopen(path.c_str(), H5F_ACC_RDONLY, hdf5_access()),
           H5Fclose) {}

  std::filesystem::path path;
  bool writes;
  Hdf5Handle id;
  Index numbers_left = most_numbers;
};

Hdf5Group::Hdf5Group(std::shared_ptr<File> file, std::string location, std::int64_t id)
    : file_(std::move(file)), location_(std::move(location)), id_(checked(id), H5Gclose) {}

Hdf5Group Hdf5Group::open(const std::filesystem::path& path) {
  const InputFile readable(path);
  const auto file = std::make_shared<File>(path, false);
  if (file->id < 0) throw InputError("this is no HDF5 file, or it is cut off; expected what nir.write saves");
  return {file, "", H5Gopen2(file->id, "/", H5P_DEFAULT)};
}

Hdf5Group Hdf5Group::create(const std::filesystem::path& path) {
  const auto file = std::make_shared<File>(path, true);
  return {file, "", file->id < 0 ? H5I_INVALID_HID : H5Gopen2(file->id, "/", H5P_DEFAULT)};
}

std::int64_t Hdf5Group::checked(std::int64_t status, const std::string& name) const {
  if (status >= 0) return status;
  if (!file_->writes)
    throw InputError(fmt::format("cannot read {}: it is damaged, or needs an HDF5 filter other than gzip",
                                 quote(location_ + "/" + name)));
  throw std::system_error(errno != 0 ? errno : EIO, std::generic_category(),
                          "cannot write " + quote(file_->path.string()));
}

std::vector<std::string> Hdf5Group::names() const {
  std::vector<std::string> found;
  const auto add_name = [](hid_t /*group*/, const char* name, const H5L_info_t* /*link*/, void* names) -> herr_t {
    try {
      static_cast<std::vector<std::string>*>(names)->emplace_back(name);
    } catch (const std::bad_alloc&) {
      return -1;
    }
    return 0;
  };
  checked(H5Literate(id_, H5_INDEX_NAME, H5_ITER_INC, nullptr, add_name, &found));
  return found;
}

Hdf5Group::Kind Hdf5Group::kind_of(const std::string& name) const {
  if (checked(H5Lexists(id_, name.c_str(), H5P_DEFAULT), name) == 0) return Kind::absent;
  H5L_info_t link{};
  checked(H5Lget_info(id_, name.c_str(), &link, H5P_DEFAULT), name);
  if (link.type != H5L_TYPE_HARD) return Kind::other;
  const Hdf5Handle object(checked(H5Oopen(id_, name.c_str(), H5P_DEFAULT), name), H5Oclose);
  if (H5Iget_type(object) != H5I_DATASET) return H5Iget_type(object) == H5I_GROUP ? Kind::group : Kind::other;
  const Hdf5Handle creation(checked(H5Dget_create_plist(object), name), H5Pclose);
  if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) != 0) return Kind::other;
  const H5T_class_t type = H5Tget_class(Hdf5Handle(checked(H5Dget_type(object), name), H5Tclose));
  if (type == H5T_STRING) return Kind::texts;
  return type == H5T_INTEGER || type == H5T_FLOAT ? Kind::numbers : Kind::other;
}

Hdf5Group Hdf5Group::group(const std::string& name) const {
  if (kind_of(name) != Kind::group) throw InputError("expected a group " + quote(location_ + "/" + name));
  return {file_, location_ + "/" + name, H5Gopen2(id_, name.c_str(), H5P_DEFAULT)};
}

Hdf5Handle Hdf5Group::dataset(const std::string& name) const {
  return {checked(H5Dopen2(id_, name.c_str(), H5P_DEFAULT), name), H5Dclose};
}

Extents Hdf5Group::shape_of(const Hdf5Handle& stored, const std::string& name, Index weight) const {
  const Hdf5Handle space(checked(H5Dget_space(stored), name), H5Sclose);
  if (H5Sget_simple_extent_type(space) == H5S_NULL) return {0};
  std::vector<hsize_t> extents(checked(H5Sget_simple_extent_ndims(space), name));
  checked(H5Sget_simple_extent_dims(space, extents.data(), nullptr), name);
  auto count = static_cast<double>(weight);
  for (const hsize_t extent : extents) count *= static_cast<double>(std::max<hsize_t>(extent, 1));
  if (count > static_cast<double>(file_->numbers_left))
    throw InputError(fmt::format("with {}, it passes the limit of 2^28 numbers", quote(location_ + "/" + name)));
  file_->numbers_left -= static_cast<Index>(count);
  return {extents.begin(), extents.end()};
}

Array Hdf5Group::numbers(const std::string& name) const {
  if (kind_of(name) != Kind::numbers) throw InputError("expected numbers in " + quote(location_ + "/" + name));
  const Hdf5Handle stored = dataset(name);
  const Hdf5Handle type(checked(H5Dget_type(stored), name), H5Tclose);
  Array array{shape_of(stored, name, 1), {}, Array::Type::whole};
  if (H5Tget_class(type) == H5T_FLOAT)
    array.type = H5Tget_size(type) > sizeof(float) ? Array::Type::float64 : Array::Type::float32;
  array.values.resize(count_of(array.shape));
  if (!array.values.empty())
    checked(H5Dread(stored, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.values.data()), name);
  return array;
}

std::vector<std::string> Hdf5Group::texts(const std::string& name) const {
  if (kind_of(name) != Kind::texts) throw InputError("expected text in " + quote(location_ + "/" + name));
  const Hdf5Handle stored = dataset(name);
  const Hdf5Handle type(checked(H5Dget_type(stored), name), H5Tclose);
  const auto length = static_cast<Index>(H5Tget_size(type));
  const Index count = count_of(shape_of(stored, name, text_weight + length));
  std::vector<std::string> found;
  if (count == 0) return found;
  found.reserve(count);
  if (checked(H5Tis_variable_str(type), name) == 0) {
    std::string all(count * length, '\0');
    checked(H5Dread(stored, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, all.data()), name);
    for (Index i = 0; i < count; ++i) found.emplace_back(&all[i * length], strnlen(&all[i * length], length));
    return found;
  }
  std::vector<char*> starts(count);
  const Hdf5Handle wanted = varying_text(H5Tget_cset(type));
  checked(H5Dread(stored, wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<void*>(starts.data())), name);
  for (char* start : starts) {
    const std::unique_ptr<char, herr_t (*)(void*)> owned(start, H5free_memory);
    found.emplace_back(start == nullptr ? "" : start);
  }
  return found;
}

Hdf5Group Hdf5Group::add_group(const std::string& name) {
  return {file_, location_ + "/" + name, H5Gcreate2(id_, name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)};
}

void Hdf5Group::write(const std::string& name, const Extents& shape, hid_t stored_type, hid_t type,
                      const void* values) {
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  const Hdf5Handle space(checked(H5Screate_simple(static_cast<int>(shape.size()), extents.data(), nullptr)), H5Sclose);
  Hdf5Handle stored(checked(H5Dcreate2(id_, name.c_str(), stored_type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)),
                    H5Dclose);
  if (count_of(shape) > 0) checked(H5Dwrite(stored, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  checked(stored.close());
}

void Hdf5Group::add(const std::string& name, const Array& array) {
  hid_t type = array.type == Array::Type::float32 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
  if (array.type == Array::Type::whole) type = H5T_STD_I64LE;
  write(name, array.shape, type, H5T_NATIVE_DOUBLE, array.values.data());
}

void Hdf5Group::add(const std::string& name, const std::vector<std::string>& texts, const Extents& shape) {
  std::vector<const char*> starts(texts.size());
  std::ranges::transform(texts, starts.begin(), &std::string::c_str);
  const Hdf5Handle type = varying_text(H5T_CSET_UTF8);
  write(name, shape, type, type, static_cast<const void*>(starts.data()));
}

void Hdf5Group::close() {
  checked(id_.close());
  checked(file_->id.close());
}

}  // namespace gsyn::nir
