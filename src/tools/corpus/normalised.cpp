#include "tools/corpus/normalised.hpp"

#include "simd/cast.hpp"
#include "tools/corpus/synth/statistics.hpp"
#include "verbs/tiles.hpp"

namespace shardwise::corpus {

NormalisedRows normalise(const Array& rows, const Execution& execution) {
  const Array::Impl& source = rows.impl();
  const std::uint64_t count = source.spec().rows();
  const std::uint64_t length = source.row_elements();
  NormalisedRows result{length, std::vector<Half>(count * length), std::vector<float>(count),
                        std::vector<float>(count)};

  const auto normalise_row = [&](std::uint64_t row, std::span<float> values) {
    auto [mean, deviation] = moments<float>(values);
    if (!std::isnan(values.front()) && !std::isfinite(deviation)) {
      fail_on(source.name(), "makes values too large for their variance to fit float32.");
    }
    if (!(deviation > 0)) deviation = 1;  // So that a constant row comes back exactly.
    for (float& value : values) value = (value - mean) / deviation;
    std::ignore = simd::cast(Scalar::float32, std::as_bytes(values).data(), Scalar::float16,
                             reinterpret_cast<std::byte*>(&result.payload[row * length]), length);
    result.means[row] = mean;
    result.deviations[row] = deviation;
  };
  // A recipe asks for whole rows, so that is what its tiles hold.
  for_each_tile(source.spec(), source.access(source.all()), streaming_tiles, execution,
                "generating", [&](ElementRange tile, const Task& task) {
                  std::vector<float> values(tile.size());
                  source.read_one(tile, reinterpret_cast<std::byte*>(values.data()), task);
                  for (std::uint64_t at = 0; at < values.size(); at += length) {
                    normalise_row((tile.begin + at) / length,
                                  std::span(values).subspan(at, length));
                  }
                });
  return result;
}

}  // namespace shardwise::corpus
