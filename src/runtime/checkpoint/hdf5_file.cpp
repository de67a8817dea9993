#include "runtime/checkpoint/hdf5_file.hpp"

#include <hdf5.h>

#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"

namespace gsyn {
namespace {

hid_t native(Hdf5File::Type type) { return type == Hdf5File::Type::int32 ? H5T_NATIVE_INT32 : H5T_NATIVE_FLOAT; }

std::vector<hsize_t> sizes(const Extents& extents) { return {extents.begin(), extents.end()}; }

}  // namespace

Hdf5File::Hdf5File(std::filesystem::path path, Mode mode) : path_(std::move(path)), mode_(mode), file_(open(mode)) {}

std::int64_t Hdf5File::checked(std::int64_t status) const {
  if (status >= 0) return status;
  const int cause = errno != 0 ? errno : EIO;
  if (mode_ == Mode::read) throw InputError("cannot read " + quote(path_.string()) + " as a checkpoint");
  throw std::system_error(cause, std::generic_category(), "cannot write " + quote(path_.string()));
}

Hdf5File::Handle Hdf5File::open(Mode mode) const {
  const Handle access = hdf5_access();
  checked(access);
  if (mode == Mode::read) return {checked(H5Fopen(path_.c_str(), H5F_ACC_RDONLY, access)), H5Fclose};
  const Handle creation(checked(H5Pcreate(H5P_FILE_CREATE)), H5Pclose);
  checked(H5Pset_userblock(creation, own_block_bytes));
  return {checked(H5Fcreate(path_.c_str(), H5F_ACC_EXCL, creation, access)), H5Fclose};
}

Hdf5File::Handle Hdf5File::dataset(const std::string& name) const {
  return {checked(H5Dopen2(file_, name.c_str(), H5P_DEFAULT)), H5Dclose};
}

Hdf5File::Handle Hdf5File::space(const Extents& shape) const {
  return {checked(H5Screate_simple(static_cast<int>(shape.size()), sizes(shape).data(), nullptr)), H5Sclose};
}

Hdf5File::Handle Hdf5File::text_type(std::size_t length) const {
  return {checked(H5Tcreate(H5T_STRING, length + 1)), H5Tclose};
}

Hdf5File::Handle Hdf5File::add(const std::string& name, hid_t type, const Extents& shape) {
  const Handle links(checked(H5Pcreate(H5P_LINK_CREATE)), H5Pclose);
  checked(H5Pset_create_intermediate_group(links, 1));
  return {checked(H5Dcreate2(file_, name.c_str(), type, space(shape), links, H5P_DEFAULT, H5P_DEFAULT)), H5Dclose};
}

void Hdf5File::select(const Handle& within, const Box& box) const {
  checked(H5Sselect_hyperslab(within, H5S_SELECT_SET, sizes(box.origin).data(), nullptr, sizes(box.extent).data(),
                              nullptr));
}

std::optional<Extents> Hdf5File::shape_of(const std::string& name) const {
  // It fails where a group on the way is missing.
  if (H5Lexists(file_, name.c_str(), H5P_DEFAULT) <= 0) return std::nullopt;
  const Handle whole(checked(H5Dget_space(dataset(name))), H5Sclose);
  std::vector<hsize_t> extents(checked(H5Sget_simple_extent_ndims(whole)));
  checked(H5Sget_simple_extent_dims(whole, extents.data(), nullptr));
  return Extents(extents.begin(), extents.end());
}

std::vector<float> Hdf5File::read(const std::string& name, const Box& box, Type type) const {
  std::vector<float> values(box.count());
  if (values.empty()) return values;
  const Handle array = dataset(name);
  const Handle whole(checked(H5Dget_space(array)), H5Sclose);
  select(whole, box);
  checked(H5Dread(array, native(type), space(box.extent), whole, H5P_DEFAULT, values.data()));
  return values;
}

std::optional<Index> Hdf5File::number(const std::string& name) const {
  if (shape_of(name) != Extents{}) return std::nullopt;
  Index value = 0;
  checked(H5Dread(dataset(name), H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, &value));
  return value;
}

std::string Hdf5File::text(const std::string& name) const {
  const Handle stored = dataset(name);
  std::string value(H5Dget_storage_size(stored), '\0');
  checked(H5Dread(stored, text_type(value.size()), space({}), H5S_ALL, H5P_DEFAULT, value.data()));
  return value.substr(0, value.find('\0'));
}

std::string Hdf5File::bytes(const std::string& name) const {
  std::string value(checked_count(shape_of(name).value_or(Extents{})), '\0');
  checked(H5Dread(dataset(name), H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, value.data()));
  return value;
}

void Hdf5File::add_array(const std::string& name, const Extents& shape, Type type) {
  checked(add(name, native(type), shape).close());
}

void Hdf5File::write(const std::string& name, const Box& box, std::span<const float> values, Type type) {
  if (values.empty()) return;
  Handle array = dataset(name);
  const Handle whole(checked(H5Dget_space(array)), H5Sclose);
  select(whole, box);
  checked(H5Dwrite(array, native(type), space(box.extent), whole, H5P_DEFAULT, values.data()));
  checked(array.close());
}

void Hdf5File::add_number(const std::string& name, Index number) {
  Handle stored = add(name, H5T_NATIVE_INT64, {});
  checked(H5Dwrite(stored, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, &number));
  checked(stored.close());
}

void Hdf5File::add_text(const std::string& name, const std::string& text) {
  const Handle type = text_type(text.size());
  Handle stored = add(name, type, {});
  checked(H5Dwrite(stored, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, text.c_str()));
  checked(stored.close());
}

void Hdf5File::add_bytes(const std::string& name, std::string_view bytes) {
  Handle stored = add(name, H5T_NATIVE_UINT8, {std::ssize(bytes)});
  checked(H5Dwrite(stored, H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()));
  checked(stored.close());
}

void Hdf5File::close() { checked(file_.close()); }

}  // namespace gsyn
