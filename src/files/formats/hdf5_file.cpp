#include "files/formats/hdf5_file.hpp"

#include <fmt/core.h>
#include <hdf5.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <system_error>

#include "core/error.hpp"
#include "core/text.hpp"
#include "files/formats/gzip.hpp"

namespace gsyn {
namespace {

constexpr Index most_graph_numbers = Index{1} << 28;
// A text takes about the memory of this many numbers.
constexpr Index text_weight = 64;

// HDF5 is thread-safe only where it was built so, and then each thread has its own setting for printing errors.
class Turn {
 public:
  Turn() : lock_(mutex()) {
    // At exit the library would close a file again whose closing failed, and crash.
    [[maybe_unused]] static const herr_t once = H5dont_atexit();
    [[maybe_unused]] thread_local const herr_t silenced = H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }

 private:
  static std::recursive_mutex& mutex() {
    static std::recursive_mutex only;
    return only;
  }

  std::scoped_lock<std::recursive_mutex> lock_;
};

constexpr const char* reference_tag = "gsyn row reference";

// HDF5 has no call that gives a row's reference, but this conversion to an opaque type leaves it as it is.
herr_t keep_references(hid_t from, hid_t to, H5T_cdata_t* task, std::size_t /*count*/, std::size_t /*stride*/,
                       std::size_t /*background_stride*/, void* /*values*/, void* /*background*/, hid_t /*transfer*/) {
  if (task->command != H5T_CONV_INIT) return 0;
  const std::unique_ptr<char, herr_t (*)(void*)> tag(H5Tget_tag(to), H5free_memory);
  return tag && std::strcmp(tag.get(), reference_tag) == 0 && H5Tget_size(from) == H5Tget_size(to) ? 0 : -1;
}

// Empty unless NumPy has the same layout.
std::string numpy_type(hid_t type) {
  const std::size_t size = H5Tget_size(type);
  if (size > 8 || !std::has_single_bit(size) || H5Tget_precision(type) != 8 * size) return "";
  if (H5Tget_class(type) == H5T_INTEGER) return fmt::format("{}{}", H5Tget_sign(type) == H5T_SGN_2 ? 'i' : 'u', size);
  const std::size_t bias = size == 2 ? 15 : size == 4 ? 127 : 1023;
  return H5Tget_class(type) == H5T_FLOAT && H5Tget_ebias(type) == bias ? fmt::format("f{}", size) : "";
}

// HDF5 trusts a file here, and its conversions overrun their buffers where a number's bits lie outside its bytes.
bool has_sound_bits(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) return true;
  const std::size_t size = H5Tget_size(type);
  const std::size_t precision = H5Tget_precision(type);
  const int offset = H5Tget_offset(type);
  if (size > 16 || precision == 0 || offset < 0 || static_cast<std::size_t>(offset) + precision > 8 * size)
    return false;
  if (kind == H5T_INTEGER) return true;
  std::size_t sign = 0;
  std::size_t exponent = 0;
  std::size_t exponent_bits = 0;
  std::size_t mantissa = 0;
  std::size_t mantissa_bits = 0;
  return H5Tget_fields(type, &sign, &exponent, &exponent_bits, &mantissa, &mantissa_bits) >= 0 &&
         std::max({sign + 1, exponent + exponent_bits, mantissa + mantissa_bits}) <= 8 * size;
}

hid_t native(Hdf5File::Type type) {
  const std::array types{H5T_NATIVE_FLOAT, H5T_NATIVE_INT32, H5T_NATIVE_DOUBLE, H5T_NATIVE_INT64};
  return types.at(static_cast<std::size_t>(type));
}

std::vector<hsize_t> sizes(const Extents& extents) { return {extents.begin(), extents.end()}; }

}  // namespace

struct Hdf5File::Shared {
  std::filesystem::path path;
  Mode mode;
  Content content;
  std::optional<UnpackedFile> unpacked{};
  std::optional<Handle> id{};
  Index numbers_left = most_graph_numbers;
};

int Hdf5File::Handle::close() {
  if (id_ < 0) return 0;
  const Turn turn;
  return close_(std::exchange(id_, -1));
}

Hdf5File::Hdf5File(const std::filesystem::path& path, Mode mode, Content content)
    : file_(std::make_shared<Shared>(Shared{path, mode, content})), id_(open_root()) {}

Hdf5File::Hdf5File(const Hdf5File& parent, const std::string& name, std::int64_t id)
    : file_(parent.file_), location_(parent.location_ + "/" + name), id_(checked(id), H5Gclose) {}

std::string Hdf5File::quoted(const std::string& name) const { return quote(location_ + "/" + name); }

std::int64_t Hdf5File::checked(std::int64_t status, const std::string& name) const {
  if (status >= 0) return status;
  const int cause = errno != 0 ? errno : EIO;
  const std::string file = quote(file_->path.string());
  if (file_->mode == Mode::create) throw std::system_error(cause, std::generic_category(), "cannot write " + file);
  if (file_->content == Content::checkpoint) throw InputError("cannot read " + file + " as a checkpoint");
  if (!file_->id) {
    throw InputError(fmt::format("this is no HDF5 file, or it is cut off{}",
                                 file_->content == Content::graph ? "; expected what nir.write saves" : ""));
  }
  throw InputError("cannot read " + quoted(name) + ": it is damaged, or needs an HDF5 filter other than gzip");
}

Hdf5File::Handle Hdf5File::open_root() {
  if (file_->content == Content::recordings) file_->unpacked = open_unpacked(file_->path);
  const Turn turn;
  const Handle access(checked(H5Pcreate(H5P_FILE_ACCESS)), H5Pclose);
  // Many cluster file systems have no locks, and no file is read while gsyn writes it.
  checked(H5Pset_file_locking(access, false, true));
  // The usual driver looks for the name of the unpacked copy, which has none.
  if (file_->unpacked) checked(H5Pset_fapl_stdio(access));
  const char* path = file_->unpacked ? file_->unpacked->contents.c_str() : file_->path.c_str();
  if (file_->mode == Mode::read) {
    // This says why a file cannot be opened, which HDF5 does not.
    if (file_->content == Content::graph) static_cast<void>(InputFile(file_->path));
    file_->id.emplace(checked(H5Fopen(path, H5F_ACC_RDONLY, access)), H5Fclose);
  } else {
    const Handle creation(checked(H5Pcreate(H5P_FILE_CREATE)), H5Pclose);
    if (file_->content == Content::checkpoint) checked(H5Pset_userblock(creation, own_block_bytes));
    file_->id.emplace(checked(H5Fcreate(path, H5F_ACC_EXCL, creation, access)), H5Fclose);
  }
  return {checked(H5Gopen2(*file_->id, "/", H5P_DEFAULT)), H5Gclose};
}

Hdf5File::Handle Hdf5File::dataset(const std::string& name) const {
  Handle array(checked(H5Dopen2(id_, name.c_str(), H5P_DEFAULT), name), H5Dclose);
  const Handle type(checked(H5Dget_type(array), name), H5Tclose);
  checked(has_sound_bits(type) ? 0 : -1, name);
  return array;
}

Hdf5File::Handle Hdf5File::space(const Extents& shape) const {
  return {checked(H5Screate_simple(static_cast<int>(shape.size()), sizes(shape).data(), nullptr)), H5Sclose};
}

Hdf5File::Handle Hdf5File::selection(const Handle& array, const Box& box) const {
  Handle within(checked(H5Dget_space(array)), H5Sclose);
  checked(H5Sselect_hyperslab(within, H5S_SELECT_SET, sizes(box.origin).data(), nullptr, sizes(box.extent).data(),
                              nullptr));
  return within;
}

Hdf5File::Handle Hdf5File::varying_text(int letters) const {
  Handle type(checked(H5Tcopy(H5T_C_S1)), H5Tclose);
  checked(H5Tset_size(type, H5T_VARIABLE));
  checked(H5Tset_cset(type, static_cast<H5T_cset_t>(letters)));
  return type;
}

std::vector<std::string> Hdf5File::names() const {
  const Turn turn;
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

// Of an object that exists: neither its link nor its values lead out of the file.
bool Hdf5File::lies_within(const std::string& name) const {
  H5L_info_t link{};
  checked(H5Lget_info(id_, name.c_str(), &link, H5P_DEFAULT), name);
  if (link.type != H5L_TYPE_HARD) return false;
  const Handle object(checked(H5Oopen(id_, name.c_str(), H5P_DEFAULT), name), H5Oclose);
  if (H5Iget_type(object) != H5I_DATASET) return true;
  const Handle creation(checked(H5Dget_create_plist(object), name), H5Pclose);
  return H5Pget_layout(creation) != H5D_VIRTUAL && H5Pget_external_count(creation) == 0;
}

Hdf5File::Kind Hdf5File::kind_of(const std::string& name) const {
  const Turn turn;
  if (checked(H5Lexists(id_, name.c_str(), H5P_DEFAULT), name) == 0) return Kind::absent;
  if (!lies_within(name)) return Kind::other;
  const Handle object(checked(H5Oopen(id_, name.c_str(), H5P_DEFAULT), name), H5Oclose);
  if (H5Iget_type(object) != H5I_DATASET) return H5Iget_type(object) == H5I_GROUP ? Kind::group : Kind::other;
  const H5T_class_t type = H5Tget_class(Handle(checked(H5Dget_type(object), name), H5Tclose));
  if (type == H5T_STRING) return Kind::texts;
  return type == H5T_INTEGER || type == H5T_FLOAT ? Kind::numbers : Kind::other;
}

Hdf5File Hdf5File::group(const std::string& name) const {
  const Turn turn;
  if (kind_of(name) != Kind::group) throw InputError("expected a group " + quoted(name));
  return {*this, name, H5Gopen2(id_, name.c_str(), H5P_DEFAULT)};
}

std::optional<Extents> Hdf5File::shape_of(const std::string& name) const {
  const Turn turn;
  // It fails where a group on the way is missing.
  if (H5Lexists(id_, name.c_str(), H5P_DEFAULT) <= 0) return std::nullopt;
  const Handle whole(checked(H5Dget_space(dataset(name)), name), H5Sclose);
  if (H5Sget_simple_extent_type(whole) == H5S_NULL) return Extents{0};
  std::vector<hsize_t> extents(checked(H5Sget_simple_extent_ndims(whole), name));
  checked(H5Sget_simple_extent_dims(whole, extents.data(), nullptr), name);
  return Extents(extents.begin(), extents.end());
}

Extents Hdf5File::shape_within_limit(const std::string& name, Index weight) const {
  Extents shape = shape_of(name).value();
  if (file_->content == Content::checkpoint) return shape;
  auto count = static_cast<double>(weight);
  for (const hsize_t extent : sizes(shape)) count *= static_cast<double>(std::max<hsize_t>(extent, 1));
  if (count > static_cast<double>(file_->numbers_left))
    throw InputError(fmt::format("with {}, it passes the limit of 2^28 numbers", quoted(name)));
  file_->numbers_left -= static_cast<Index>(count);
  return shape;
}

std::vector<float> Hdf5File::read(const std::string& name, const Box& box, Type type) const {
  const Turn turn;
  std::vector<float> values(box.count());
  if (values.empty()) return values;
  const Handle array = dataset(name);
  checked(H5Dread(array, native(type), space(box.extent), selection(array, box), H5P_DEFAULT, values.data()));
  return values;
}

Hdf5File::Numbers Hdf5File::numbers(const std::string& name) const {
  const Turn turn;
  if (kind_of(name) != Kind::numbers) throw InputError("expected numbers in " + quoted(name));
  const Handle stored = dataset(name);
  const Handle type(checked(H5Dget_type(stored), name), H5Tclose);
  Numbers array{shape_within_limit(name, 1), {}, Type::int64};
  if (H5Tget_class(type) == H5T_FLOAT) array.type = H5Tget_size(type) > sizeof(float) ? Type::float64 : Type::float32;
  array.values.resize(Box::all_of(array.shape).count());
  if (!array.values.empty())
    checked(H5Dread(stored, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.values.data()), name);
  return array;
}

std::optional<Hdf5Rows> Hdf5File::rows(const std::string& name) const {
  const Turn turn;
  if (kind_of(name) != Kind::other || !lies_within(name)) return std::nullopt;
  const Handle array = dataset(name);
  const Handle type(checked(H5Dget_type(array), name), H5Tclose);
  const Extents shape = shape_of(name).value();
  if (H5Tget_class(type) != H5T_VLEN || shape.size() != 1) return std::nullopt;
  const Handle item(checked(H5Tget_super(type), name), H5Tclose);
  hsize_t base_address = 0;
  checked(H5Pget_userblock(Handle(checked(H5Fget_create_plist(*file_->id)), H5Pclose), &base_address));
  Hdf5Rows found{file_->unpacked.value().file, static_cast<Index>(base_address), numpy_type(item),
                 static_cast<Index>(H5Tget_size(item)), H5Tget_order(item) != H5Tget_order(H5T_NATIVE_INT)};
  if (found.type.empty()) throw InputError("expected integers or floats in " + quoted(name));
  if (shape[0] < 0 || shape[0] > found.file.size())
    throw InputError(fmt::format("{} states {} rows, which the file cannot hold", quoted(name), sizes(shape)[0]));
  found.references.resize(shape[0]);
  const Handle wanted(checked(H5Tcreate(H5T_OPAQUE, sizeof(Hdf5Rows::Reference))), H5Tclose);
  checked(H5Tset_tag(wanted, reference_tag));
  [[maybe_unused]] static const std::int64_t once =
      checked(H5Tregister(H5T_PERS_SOFT, reference_tag, type, wanted, keep_references));
  if (shape[0] > 0) checked(H5Dread(array, wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, found.references.data()), name);
  return found;
}

std::vector<std::string> Hdf5File::texts(const std::string& name) const {
  const Turn turn;
  if (file_->content != Content::checkpoint && kind_of(name) != Kind::texts)
    throw InputError("expected text in " + quoted(name));
  const Handle stored = dataset(name);
  const Handle type(checked(H5Dget_type(stored), name), H5Tclose);
  const auto length = static_cast<Index>(H5Tget_size(type));
  const Index count = Box::all_of(shape_within_limit(name, text_weight + length)).count();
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
  const Handle wanted = varying_text(H5Tget_cset(type));
  checked(H5Dread(stored, wanted, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<void*>(starts.data())), name);
  for (char* start : starts) {
    const std::unique_ptr<char, herr_t (*)(void*)> owned(start, H5free_memory);
    found.emplace_back(start == nullptr ? "" : start);
  }
  return found;
}

std::string Hdf5File::text(const std::string& name) const {
  std::vector<std::string> all = texts(name);
  if (all.size() != 1) throw InputError(fmt::format("{}: found {} texts, expected one", name, all.size()));
  return std::move(all[0]);
}

std::optional<Index> Hdf5File::number(const std::string& name) const {
  const Turn turn;
  if (shape_of(name) != Extents{}) return std::nullopt;
  Index value = 0;
  checked(H5Dread(dataset(name), H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, &value));
  return value;
}

std::string Hdf5File::bytes(const std::string& name) const {
  const Turn turn;
  std::string value(checked_count(shape_of(name).value_or(Extents{})), '\0');
  checked(H5Dread(dataset(name), H5T_NATIVE_UINT8, H5S_ALL, H5S_ALL, H5P_DEFAULT, value.data()));
  return value;
}

Hdf5File Hdf5File::add_group(const std::string& name) {
  const Turn turn;
  return {*this, name, H5Gcreate2(id_, name.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)};
}

// Without values, it only makes the array.
void Hdf5File::add(const std::string& name, const Extents& shape, hid_t stored_type, hid_t type, const void* values) {
  const Handle links(checked(H5Pcreate(H5P_LINK_CREATE)), H5Pclose);
  checked(H5Pset_create_intermediate_group(links, 1));
  Handle stored(checked(H5Dcreate2(id_, name.c_str(), stored_type, space(shape), links, H5P_DEFAULT, H5P_DEFAULT)),
                H5Dclose);
  if (values != nullptr && Box::all_of(shape).count() > 0)
    checked(H5Dwrite(stored, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values));
  checked(stored.close());
}

void Hdf5File::add_array(const std::string& name, const Extents& shape, Type type) {
  const Turn turn;
  add(name, shape, native(type), native(type), nullptr);
}

void Hdf5File::write(const std::string& name, const Box& box, std::span<const float> values, Type type) {
  const Turn turn;
  if (values.empty()) return;
  Handle array = dataset(name);
  checked(H5Dwrite(array, native(type), space(box.extent), selection(array, box), H5P_DEFAULT, values.data()));
  checked(array.close());
}

void Hdf5File::add_numbers(const std::string& name, const Extents& shape, std::span<const double> values, Type type) {
  const Turn turn;
  add(name, shape, native(type), H5T_NATIVE_DOUBLE, values.data());
}

void Hdf5File::add_number(const std::string& name, Index number) {
  const Turn turn;
  add(name, {}, H5T_NATIVE_INT64, H5T_NATIVE_INT64, &number);
}

void Hdf5File::add_texts(const std::string& name, const std::vector<std::string>& texts, const Extents& shape) {
  const Turn turn;
  std::vector<const char*> starts(texts.size());
  std::ranges::transform(texts, starts.begin(), &std::string::c_str);
  const Handle type = varying_text(H5T_CSET_UTF8);
  add(name, shape, type, type, static_cast<const void*>(starts.data()));
}

void Hdf5File::add_text(const std::string& name, const std::string& text) {
  const Turn turn;
  const Handle type(checked(H5Tcreate(H5T_STRING, text.size() + 1)), H5Tclose);
  add(name, {}, type, type, text.c_str());
}

void Hdf5File::add_bytes(const std::string& name, std::string_view bytes) {
  const Turn turn;
  add(name, {std::ssize(bytes)}, H5T_NATIVE_UINT8, H5T_NATIVE_UINT8, bytes.data());
}

void Hdf5File::close() {
  checked(id_.close());
  checked(file_->id->close());
}

}  // namespace gsyn
