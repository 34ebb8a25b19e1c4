#include "shardwise/digest.hpp"

#include "verbs/digester.hpp"

namespace shardwise {

std::string digest(const Array& array, const Execution& execution) {
  Digester digester(array.spec());
  digester.add_array(array, 0, execution);
  return digester.finish();
}

}  // namespace shardwise
