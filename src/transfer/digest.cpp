#include "shardwise/digest.hpp"

#include "transfer/digester.hpp"
#include "transfer/tiles.hpp"

namespace shardwise {

std::string digest(const Array& array, const Execution& execution) {
  const Array::Impl& source = array.impl();
  Digester digester(source.spec());
  for_each_tile(source.spec(), source.access(source.all()), streaming_tiles, execution, "digesting",
                [&](ElementRange range) { digester.add(range, Tile(source, range).bytes()); });
  return digester.finish();
}

}  // namespace shardwise
