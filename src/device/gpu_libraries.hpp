#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/library.hpp"

// Finding a vendor's libraries, which are often outside the loader's path.

namespace shardwise::device::gpu {

/// The paths of the copies of `stem` ("libnvrtc") that this process has already loaded.
std::vector<std::string> loaded_copies(std::string_view stem);

/// The folder of the library that holds a function, or "" if its path is not absolute.
std::string folder_of(const void* function);

/// The folders that these environment variables name, and then `standard`.
std::vector<std::string> toolkit_roots(std::initializer_list<const char*> variables,
                                       std::string standard);

/// The folders of NVIDIA's packages from pip that may hold NVRTC: beside this package, and in the
/// active virtual or conda environment.
std::vector<std::string> pip_roots();

/// What to try, in order: `first`, and then each name, alone and under each root's lib64 and lib.
/// So a distribution's old library does not hide a later one in the vendor's own folder.
std::vector<std::string> candidates(std::vector<std::string> first,
                                    const std::vector<std::string>& names,
                                    const std::vector<std::string>& roots);

/// The first that loads. The error is about the first that is there but broken, if one is.
os::Library open_first(const std::vector<std::string>& candidates, std::string_view stem,
                       std::string_view advice);

}  // namespace shardwise::device::gpu
