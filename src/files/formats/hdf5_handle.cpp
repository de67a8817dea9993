#include "files/formats/hdf5_handle.hpp"

#include <hdf5.h>

namespace gsyn {

Hdf5Handle hdf5_access() {
  // At exit the library would close a file again whose closing failed, and crash.
  [[maybe_unused]] static const herr_t once = H5dont_atexit();
  const hid_t access = H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr) < 0 ? H5I_INVALID_HID : H5Pcreate(H5P_FILE_ACCESS);
  // Many cluster file systems have no locks, and no file is read while gsyn writes it.
  if (access >= 0 && H5Pset_file_locking(access, false, true) >= 0) return {access, H5Pclose};
  const Hdf5Handle useless(access, H5Pclose);
  return {H5I_INVALID_HID, H5Pclose};
}

}  // namespace gsyn
