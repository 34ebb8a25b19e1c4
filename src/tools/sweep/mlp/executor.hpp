#pragma once

#include <memory>
#include <vector>

#include "tools/sweep/mlp/plan.hpp"
#include "tools/sweep/mlp/reference.hpp"

// Runs a layout on virtual tiles, in float32. A sample is:
//
//   Executor executor(make_operands(sizes, seed, execution), layout, execution);
//   const Run run = executor.run();
//   const Check check = check_output(sizes, run.output, saved_reference);

namespace shardwise::mlp {

/// What one exchange copied from one tile to another, padding included. Each receiver counts.
struct Moved {
  Index elements = 0;
  /// Those whose two tiles belong to different workers.
  Index across_workers = 0;

  [[nodiscard]] Index bytes() const { return elements * Index{sizeof(float)}; }
  [[nodiscard]] Index bytes_across_workers() const { return across_workers * Index{sizeof(float)}; }
  bool operator==(const Moved&) const = default;
};

/// One product's, counted as the work is done.
struct Counters {
  /// For the down product, this is the gather of hidden activations and weights.
  Moved operands;
  Moved reduction;
  Index epochs = 0;
  /// The accumulators and receive buffers of all the fullest tile's pieces, in elements.
  Index peak_scratch = 0;

  [[nodiscard]] Index peak_scratch_bytes() const { return peak_scratch * Index{sizeof(float)}; }
  bool operator==(const Counters&) const = default;
};

struct Run {
  /// From the start of the first exchange to the end of the last sum.
  double seconds = 0;
  Counters up, down;
  /// Y, [rows, inner]. An element that no tile produced is NaN.
  std::vector<float> output;
};

/// Execution tile e belongs to worker e * workers / tiles. An input's block starts out once on the
/// device, its rows split evenly over the tiles that multiply by it.
class Executor {
 public:
  /// Gives each tile its memory and its share of the inputs. Throws if the layout breaks a rule.
  Executor(const Operands& operands, const Layout& layout, const Execution& execution = {});
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  /// May be called again: nothing of one run's results is left for the next to use.
  Run run();

 private:
  class Device;
  std::unique_ptr<Device> device_;
};

}  // namespace shardwise::mlp
