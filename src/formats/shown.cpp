#include "base/scheme.hpp"
#include "formats/place.hpp"
#include "storage/remote/store.hpp"

namespace shardwise {

std::string shown(const std::string& path) {
  return is_address(path) ? remote::shown(path) : without_secrets(path);
}

}  // namespace shardwise
