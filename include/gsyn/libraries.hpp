#pragma once

#include <string>
#include <vector>

namespace gsyn {

/// Names the folders of Python packages in which gsyn looks for NVIDIA's wheels, before it asks the system for cuDNN,
/// cuBLAS or NVRTC. By default they are those of GSYN_PYTHON_PATH. A library that has been loaded stays.
void set_python_path(std::vector<std::string> folders);

}  // namespace gsyn
