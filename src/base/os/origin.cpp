#include "base/os/origin.hpp"

#include <link.h>

#include <string_view>

namespace shardwise::os {
namespace {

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

bool needs_own_folder() {
  // The loader's list begins with the program, which has no table if it is static.
  const link_map* program = _r_debug.r_map;
  return program != nullptr && program->l_ld != nullptr && searches_origin(*program);
}

}  // namespace shardwise::os
