#include "base/os/library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <utility>

#include "base/fail.hpp"
#include "base/os/path.hpp"

namespace shardwise::os {
namespace {

/// The loader takes an empty entry of LD_LIBRARY_PATH for the working directory, and the common
/// `LD_LIBRARY_PATH=/x:$LD_LIBRARY_PATH` leaves one by accident.
bool is_found_through_working_directory(const std::string& name) {
  if (name.find('/') != std::string::npos) return !name.starts_with('/');
  const char* variable = std::getenv("LD_LIBRARY_PATH");  // NOLINT(concurrency-mt-unsafe)
  if (variable == nullptr || *variable == '\0') return false;

  const std::string_view folders = variable;
  for (std::size_t begin = 0; begin <= folders.size();) {
    const std::size_t end = std::min(folders.find_first_of(":;", begin), folders.size());
    const std::string_view folder = end == begin ? "." : folders.substr(begin, end - begin);
    if (::access(fmt::format("{}/{}", folder, name).c_str(), F_OK) == 0) {
      return !folder.starts_with('/');
    }
    begin = end + 1;
  }
  return false;
}

/// A wheel has no search path into the conda environment that it is installed in.
void* open_from_conda(const std::string& name) {
  const char* prefix = ::secure_getenv("CONDA_PREFIX");
  if (prefix == nullptr || *prefix != '/' || name.starts_with('/')) return nullptr;
  return ::dlopen(fmt::format("{}/lib/{}", prefix, name).c_str(), RTLD_NOW | RTLD_LOCAL);
}

bool searches_origin(const link_map& module) {
  ElfW(Addr) strings = 0;
  for (const ElfW(Dyn)* entry = module.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) strings = entry->d_un.d_ptr;
  }
  // The loader has made it an address, except where it keeps this table read-only.
  if (strings < module.l_addr) strings += module.l_addr;

  for (const ElfW(Dyn)* entry = module.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_RPATH && entry->d_tag != DT_RUNPATH) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): ELF keeps addresses as numbers
    const std::string_view folders = reinterpret_cast<const char*>(strings + entry->d_un.d_val);
    if (folders.find("$ORIGIN") != std::string_view::npos) return true;
    if (folders.find("${ORIGIN}") != std::string_view::npos) return true;
  }
  return false;
}

}  // namespace

Library::Library(std::string name, std::string_view advice)
    : name_(std::move(name)), advice_(advice) {
  if (is_found_through_working_directory(name_)) {
    fail_on(name_,
            "would be loaded by way of the working directory.\nUse absolute paths, and leave no "
            "empty entry in LD_LIBRARY_PATH.");
  }
  handle_ = ::dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ != nullptr) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): each thread has its own message
  const std::string reason = ::dlerror();
  handle_ = open_from_conda(name_);
  if (handle_ == nullptr) {
    fail_on(ErrorKind::not_found, name_, "cannot be loaded ({}).\n{}", reason, advice_);
  }
}

void* Library::address_of(const char* symbol) const {
  void* address = ::dlsym(handle_, symbol);
  if (address == nullptr) {
    fail_on(ErrorKind::not_found, name_, "has no function {}.\n{}", symbol, advice_);
  }
  return address;
}

bool needs_own_folder() {
  // The loader's list begins with the program, which has no table if it is static.
  const link_map* program = _r_debug.r_map;
  return program != nullptr && program->l_ld != nullptr && searches_origin(*program);
}

std::string own_folder() {
  Dl_info info{};
  void* found = nullptr;
  ::dladdr1(reinterpret_cast<void*>(&own_folder), &info, &found, RTLD_DL_LINKMAP);
  const auto* module = static_cast<const link_map*>(found);
  const bool is_program = module == nullptr || *module->l_name == '\0';
  const std::unique_ptr<char, void (*)(void*)> path(
      ::realpath(is_program ? "/proc/self/exe" : module->l_name, nullptr), std::free);
  return parent(path ? path.get() : "/");
}

}  // namespace shardwise::os
