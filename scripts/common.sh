# Shared by the scripts in this folder: finds what is missing, installs it on Debian and Ubuntu, and builds.
# Things are looked for by what they provide, so a copy from pip, conda or a module system counts.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The build folders then share the objects that they compile alike.
export CCACHE_BASEDIR=$PWD

required=()
optional=()

has_program() { command -v "$1" >/dev/null; }
has_header() { printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | "${CXX:-c++}" -E -x c++ - >/dev/null 2>&1; }

# Prints the first Python that has these modules.
python_with() {
  local candidate
  for candidate in python3 /usr/bin/python3; do
    if "$candidate" -c "import $1" 2>/dev/null; then command -v "$candidate" && return; fi
  done
  return 1
}

need_build_tools() {
  has_program "${CXX:-c++}" || required+=(g++)
  has_program cmake || required+=(cmake)
  has_program ninja || required+=(ninja-build)
  has_header CLI/CLI.hpp || required+=(libcli11-dev)
  has_header fmt/core.h || required+=(libfmt-dev)
  has_header hdf5.h || has_header hdf5/serial/hdf5.h || required+=(libhdf5-dev)
  has_header zlib.h || required+=(zlib1g-dev)
  has_header lz4frame.h || required+=(liblz4-dev)
  has_header zstd.h || required+=(libzstd-dev)
  has_header jpeglib.h || required+=(libjpeg-dev)
  has_header png.h || required+=(libpng-dev)
  has_header nlohmann/json.hpp || required+=(nlohmann-json3-dev)
  has_header yaml-cpp/yaml.h || required+=(libyaml-cpp-dev)
  has_header dnnl.hpp || optional+=(libdnnl-dev)
  { has_program mpicxx && has_program mpirun; } || optional+=(libopenmpi-dev openmpi-bin)
  has_program ccache || optional+=(ccache)
}

need_test_tools() {
  has_header gtest/gtest.h || required+=(libgtest-dev)
  has_header gmock/gmock.h || required+=(libgmock-dev)
  has_header benchmark/benchmark.h || required+=(libbenchmark-dev)
  python_with h5py,numpy,PIL,pytest >/dev/null || required+=(python3-h5py python3-numpy python3-pil python3-pytest)
  # Not every Ubuntu has these as packages. Without them, the tests in a browser and against autograd are skipped.
  if grep -qsx ID=debian /etc/os-release; then
    has_program chromium || required+=(chromium)
    python_with h5py,numpy,PIL,pytest,torch >/dev/null || required+=(python3-torch)
  fi
}

# For virtual environments, and the module.
need_python_tools() {
  local python headers
  python=$(python_with ensurepip) || { required+=(python3-venv python3-dev) && return; }
  headers=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
  [ -e "$headers/Python.h" ] || required+=(python3-dev)
}

apt_install() {
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=0 -o Acquire::http::Timeout=20)
  has_program apt-get || return 1
  if [ "$(id -u)" != 0 ]; then
    has_program sudo || return 1
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing: $*"
  # One unreachable source makes the update fail, though the others may have all that is needed.
  "${apt[@]}" update || true
  "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

install_missing() {
  if [ ${#required[@]} != 0 ] && ! apt_install "${required[@]}"; then
    echo "These are missing, by their Debian names: ${required[*]}" >&2
    [ ${#optional[@]} = 0 ] || echo "Optional, and also missing: ${optional[*]}" >&2
    echo "Install them, and run this script again." >&2
    exit 1
  fi
  # A failure is remembered, so that a machine without a network or sudo is not asked on every run.
  local gave_up=build/optional-packages-unavailable
  if [ ${#optional[@]} != 0 ] && { [ -e "$gave_up" ] || ! apt_install "${optional[@]}"; }; then
    mkdir -p build && touch "$gave_up"
    echo "Going on without these optional packages: ${optional[*]} (delete $gave_up to try again)"
  fi
}

# phase NAME COMMAND... runs the command, and prints how long it took.
phase() {
  local name=$1 start=$SECONDS
  shift
  "$@"
  printf 'time: %s: %d:%02d\n' "$name" $(((SECONDS - start) / 60)) $(((SECONDS - start) % 60))
}

# build PRESET FOLDER TARGET [CMAKE_OPTION...]
build() {
  local preset=$1 folder=$2 target=$3
  shift 3
  echo "Building in $folder/"
  cmake --preset "$preset" --log-level=WARNING ${CUDAARCHS:+"-DCMAKE_CUDA_ARCHITECTURES=$CUDAARCHS"} "$@" >/dev/null
  cmake --build "$folder" --target "$target" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  cat "$folder/left-out.txt"
}

# Builds the program alone, with the GPU routes only for the cards that are here.
build_for_this_machine() {
  if [ ! -e build/gsyn ]; then
    # Of one core, as measured at 2.6 GHz. The longest chain of files sets a floor.
    local seconds=480 cores=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
    if nvidia-smi --list-gpus >/dev/null 2>&1; then seconds=$((seconds + 200)); fi
    echo "The first build takes about $(((seconds / cores + 59) / 60)) min on this machine's $cores cores."
  fi
  build release build gsyn -DGSYN_THIS_MACHINE=ON
}
