#include "device/gpu_libraries.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <optional>

#include "base/fail.hpp"
#include "base/os/path.hpp"

namespace shardwise::device::gpu {
namespace {

/// Wheels rename what they bundle: libnvrtc-672ee683.so.11.2.
bool is_copy_of(std::string_view path, std::string_view stem) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  if (!path.starts_with('/') || !name.starts_with(stem)) return false;
  name.remove_prefix(stem.size());
  if (name.starts_with('-')) {
    name.remove_prefix(std::min(name.find_first_not_of("0123456789abcdef", 1), name.size()));
  }
  return name.starts_with(".so");
}

}  // namespace

std::vector<std::string> loaded_copies(std::string_view stem) {
  std::vector<std::string> paths;
  ::dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* out) {
        if (info->dlpi_name != nullptr)
          static_cast<std::vector<std::string>*>(out)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  std::erase_if(paths, [&](const std::string& path) { return !is_copy_of(path, stem); });
  return paths;
}

std::string folder_of(const void* function) {
  Dl_info info{};
  if (::dladdr(function, &info) == 0 || info.dli_fname == nullptr) return "";
  const std::string path = info.dli_fname;
  return path.starts_with('/') ? path.substr(0, path.rfind('/')) : "";
}

std::vector<std::string> toolkit_roots(std::initializer_list<const char*> variables,
                                       std::string standard) {
  std::vector<std::string> roots;
  for (const char* variable : variables) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    if (value != nullptr && *value == '/') roots.emplace_back(value);
  }
  roots.push_back(std::move(standard));
  return roots;
}

std::vector<std::string> pip_roots() {
  std::vector<std::string> sites{os::parent(os::own_folder())};
  for (const std::string& prefix : toolkit_roots({"VIRTUAL_ENV", "CONDA_PREFIX"}, "/usr/local")) {
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(prefix + "/lib", absent)) {
      if (entry.path().filename().native().starts_with("python3"))
        sites.push_back(entry.path() / "site-packages");
    }
  }
  std::vector<std::string> roots;
  for (const std::string& site : sites) {
    // The first is CUDA 13's layout, and the second that of 11 and 12.
    for (const char* package : {"nvidia/cu13", "nvidia/cuda_nvrtc"})
      roots.push_back(os::join(site, package));
  }
  return roots;
}

std::vector<std::string> candidates(std::vector<std::string> first,
                                    const std::vector<std::string>& names,
                                    const std::vector<std::string>& roots) {
  for (const std::string& name : names) {
    first.push_back(name);
    for (const std::string& root : roots) {
      for (const char* folder : {"lib64", "lib"}) {
        std::string path = fmt::format("{}/{}/{}", root, folder, name);
        if (::access(path.c_str(), F_OK) == 0) first.push_back(std::move(path));
      }
    }
  }
  return first;
}

os::Library open_first(const std::vector<std::string>& candidates, std::string_view stem,
                       std::string_view advice) {
  std::optional<std::string> broken;
  for (const std::string& candidate : candidates) {
    try {
      return {candidate, advice};
    } catch (const Error& error) {
      // The loader names the file that it missed, which may instead be one that this one needs.
      const std::string message = error.what();
      const bool is_absent = message.find("(" + candidate + ": cannot open") != std::string::npos;
      if (!is_absent && !broken) broken = message;
    }
  }
  if (broken) throw Error(ErrorKind::not_found, *broken, std::string(stem));
  fail_on(ErrorKind::not_found, stem, "is not installed, or not where the loader looks.\n{}",
          advice);
}

}  // namespace shardwise::device::gpu
