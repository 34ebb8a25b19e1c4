#include "tools/sweep/mlp/executor.hpp"

#include <barrier>
#include <chrono>
#include <exception>
#include <functional>
#include <future>
#include <limits>
#include <thread>
#include <vector>

#include "base/fail.hpp"
#include "base/os/workers.hpp"
#include "simd/gelu.hpp"
#include "simd/tile_product.hpp"
#include "tools/sweep/mlp/plan.hpp"
#include "tools/sweep/mlp/program.hpp"

// A worker writes only to its own tiles: every copy is made by its receiver. All workers meet after
// a product and after each epoch of its reduction, so nothing is read while it is being written.
// A tile multiplies as soon as it has its operands, while they are still in the cache.

namespace shardwise::mlp {
namespace {

/// Runs `work(0)` to `work(workers - 1)` at once, each on a thread of its own; 0 is on the
/// caller's. Unlike `os::parallel_for`, it starts all or none, so they may wait for each other.
/// `work` must not throw.
void run_together(Index workers, const std::function<void(Index)>& work) {
  std::vector<std::jthread> helpers;
  helpers.reserve(static_cast<std::size_t>(workers));
  std::promise<bool> all_started;
  const std::shared_future<bool> go = all_started.get_future();
  try {
    for (Index worker = 1; worker < workers; ++worker) {
      helpers.emplace_back([go, &work, worker] {
        if (go.get()) work(worker);
      });
    }
  } catch (const std::exception& error) {
    all_started.set_value(false);
    fail("only {} of {} threads could be started ({}). Ask for fewer.", helpers.size() + 1, workers,
         error.what());
  }
  all_started.set_value(true);
  work(0);
}

}  // namespace

/// Which worker has which planned tiles.
struct Assignment {
  Assignment(const Layout& layout, Index tiles, Index workers)
      : worker_of(tiles), tiles_of(workers) {
    std::vector<Index> planned_on(tiles);
    for (Index tile = 0; tile < tiles; ++tile) planned_on[layout.execution_tile(tile)] = tile;
    for (Index place = 0; place < tiles; ++place) {
      const Index worker = place * workers / tiles;
      worker_of[planned_on[place]] = worker;
      tiles_of[worker].push_back(planned_on[place]);
    }
  }

  std::vector<Index> worker_of;
  /// In the order of execution tiles.
  std::vector<std::vector<Index>> tiles_of;
};

namespace {

using Clock = std::chrono::steady_clock;
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
static_assert(column_grain % simd::tile_grain == 0);

template <class Float>
Window<Float> window_on(const TileMemory& memory, const Buffer& buffer) {
  return {memory.of(buffer).data(), buffer.rows, buffer.columns};
}

/// One worker's part in one product.
class Shift {
 public:
  Shift(const Stage& stage, const TileMemory& memory, const Assignment& assignment, Index worker)
      : stage_(stage), memory_(memory), assignment_(assignment), worker_(worker) {}

  /// `finish` is applied to each shard of the result, if it is given.
  Counters run(std::barrier<>& all, void (*finish)(std::span<float>)) {
    const std::vector<Index>& tiles = assignment_.tiles_of[worker_];
    for (std::size_t i = 0; i < tiles.size(); ++i) {
      if (!multiplies(tiles[i])) continue;
      const bool another = i + 1 < tiles.size() && multiplies(tiles[i + 1]);
      multiply(stage_.multiplications[tiles[i]],
               another ? working_memory(tiles[i + 1]) : std::span<const float>());
    }
    all.arrive_and_wait();

    for (Index epoch = 0; epoch < stage_.epochs; ++epoch) {
      for (const Index tile : tiles) {
        if (tile >= std::ssize(stage_.results)) continue;
        Index scratch = 0;
        for (const Sum& sum : stage_.sums[tile]) scratch += advance(sum, tile, epoch);
        counters_.peak_scratch = std::max(counters_.peak_scratch, scratch);
        if (finish != nullptr && is_last(epoch)) finish(memory_.of(stage_.results[tile]));
      }
      ++counters_.epochs;
      all.arrive_and_wait();
    }
    return counters_;
  }

 private:
  [[nodiscard]] bool multiplies(Index tile) const {
    return tile < std::ssize(stage_.multiplications);
  }
  [[nodiscard]] bool is_last(Index epoch) const { return epoch + 1 == stage_.epochs; }

  /// The operands and the partial, which lie side by side.
  [[nodiscard]] std::span<const float> working_memory(Index tile) const {
    const Multiplication& buffers = stage_.multiplications[tile];
    return {memory_.of(buffers.left.buffer).begin(), memory_.of(buffers.partial).end()};
  }

  /// Every copy between tiles is made, and counted, here.
  void receive(const Buffer& from, const Buffer& to, Moved& moved) const {
    const Index elements =
        copy_overlap(window_on<const float>(memory_, from), window_on<float>(memory_, to));
    if (from.tile != to.tile) moved.elements += elements;
    if (assignment_.worker_of[from.tile] != worker_) moved.across_workers += elements;
  }

  const float* gather(const Stored& matrix, const ReceivedBlock& received) {
    const std::span<float> block = memory_.of(received.buffer);
    if (received.needs_padding) std::ranges::fill(block, 0.0F);
    for (const Buffer& source : matrix.sources[received.block]) {
      receive(source, received.buffer, counters_.operands);
    }
    return block.data();
  }

  void multiply(const Multiplication& buffers, std::span<const float> upcoming) {
    simd::multiply_tile({.rows = static_cast<std::size_t>(buffers.partial.rows.size()),
                         .inner = static_cast<std::size_t>(buffers.right.buffer.rows.size()),
                         .columns = static_cast<std::size_t>(buffers.partial.columns.size()),
                         .left = gather(stage_.left, buffers.left),
                         .right = gather(stage_.right, buffers.right),
                         .out = memory_.of(buffers.partial).data()},
                        upcoming);
  }

  /// Takes a piece through one epoch. Returns how many elements of scratch that used.
  Index advance(const Sum& sum, Index owner, Index epoch) {
    const Index elements = sum.rows.size() * sum.columns.size();
    const auto slot = [&](Index number) {
      return Buffer{owner, sum.scratch + number * elements, sum.rows, sum.columns};
    };
    const auto fetch = [&](Index tile, const Buffer& to) {
      receive(stage_.multiplications[tile].partial, to, counters_.reduction);
    };
    const Buffer so_far = slot(epoch % 2);
    const Buffer total = slot(1 - epoch % 2);
    constexpr Index accumulators = 2;

    if (epoch == 0) fetch(sum.first, so_far);
    Index used = accumulators;
    for (const Index tile : sum.arrivals[epoch]) fetch(tile, slot(used++));
    const std::span<const float> arrived(memory_.of(slot(accumulators)).data(),
                                         (used - accumulators) * elements);
    simd::add_partials(memory_.of(so_far).data(), arrived, memory_.of(total));
    if (is_last(epoch)) receive(total, stage_.results[owner], counters_.reduction);
    return used * elements;
  }

  const Stage& stage_;
  const TileMemory& memory_;
  const Assignment& assignment_;
  Index worker_;
  Counters counters_;
};

Counters total_of(const std::vector<Counters>& workers) {
  Counters total;
  for (const Counters& one : workers) {
    for (const auto exchange : {&Counters::operands, &Counters::reduction}) {
      (total.*exchange).elements += (one.*exchange).elements;
      (total.*exchange).across_workers += (one.*exchange).across_workers;
    }
    total.epochs = std::max(total.epochs, one.epochs);
    total.peak_scratch = std::max(total.peak_scratch, one.peak_scratch);
  }
  return total;
}

Window<const float> whole(const std::vector<float>& matrix, Index rows, Index columns) {
  if (std::ssize(matrix) != rows * columns) {
    fail("an operand has {} elements, where its sizes give {} by {}.", matrix.size(), rows,
         columns);
  }
  return {matrix.data(), {0, rows}, {0, columns}};
}

}  // namespace

class Executor::Device {
 public:
  Device(const Operands& operands, const Layout& layout, Index threads)
      : sizes_(operands.sizes),
        program_(compile(layout, sizes_)),
        memory_(program_.reservations, layout),
        assignment_(layout, sizes_.tiles, std::min(threads, sizes_.tiles)) {
    const auto x = whole(operands.x, sizes_.rows, sizes_.inner);
    const auto w1 = whole(operands.w1, sizes_.inner, sizes_.hidden);
    const auto w2 = whole(operands.w2, sizes_.hidden, sizes_.inner);
    run_together(workers(), [&](Index worker) {
      store(x, program_.up.left, worker);
      store(w1, program_.up.right, worker);
      store(w2, program_.down.right, worker);
    });
  }

  [[nodiscard]] Index workers() const { return std::ssize(assignment_.tiles_of); }

  Run run() {
    std::vector<Counters> up(workers());
    std::vector<Counters> down(workers());
    std::barrier<> all(workers());
    std::chrono::duration<double> elapsed{};
    run_together(workers(), [&](Index worker) {
      poison(worker);
      all.arrive_and_wait();
      const auto start = Clock::now();
      all.arrive_and_wait();  // Nobody starts before worker 0 has read the clock.
      up[worker] = Shift(program_.up, memory_, assignment_, worker).run(all, simd::gelu);
      down[worker] = Shift(program_.down, memory_, assignment_, worker).run(all, nullptr);
      if (worker == 0) elapsed = Clock::now() - start;
    });
    return {elapsed.count(), total_of(up), total_of(down), collect()};
  }

 private:
  void store(const Window<const float>& input, const Stored& stored, Index worker) const {
    for (const Buffer& share : stored.buffers) {
      if (assignment_.worker_of[share.tile] != worker) continue;
      std::ranges::fill(memory_.of(share), 0.0F);
      copy_overlap(input, window_on<float>(memory_, share));
    }
  }

  /// Fills all but the inputs with NaN, so that a missing copy shows in the output. It also takes
  /// the page faults, off the clock.
  void poison(Index worker) const {
    for (const Index tile : assignment_.tiles_of[worker]) {
      std::fill_n(memory_.of(tile), program_.inputs_begin[tile], not_a_number);
    }
  }

  [[nodiscard]] std::vector<float> collect() const {
    std::vector<float> output(sizes_.rows * sizes_.inner, not_a_number);
    for (const Buffer& shard : program_.down.results) {
      copy_overlap(window_on<const float>(memory_, shard),
                   {output.data(), {0, sizes_.rows}, {0, sizes_.inner}});
    }
    return output;
  }

  Sizes sizes_;
  Program program_;
  TileMemory memory_;
  Assignment assignment_;
};

Executor::Executor(const Operands& operands, const Layout& layout, const Execution& execution)
    : device_(std::make_unique<Device>(operands, layout, os::thread_count(execution))) {}

Executor::~Executor() = default;

Run Executor::run() { return device_->run(); }

}  // namespace shardwise::mlp
