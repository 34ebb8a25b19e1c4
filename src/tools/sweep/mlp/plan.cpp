#include "tools/sweep/mlp/plan.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace shardwise::mlp {
namespace {

// Within these, no count overflows, and the geometry of a plan is worked out at once.
constexpr Index most_extent = Index{1} << 20;
constexpr Index most_elements = Index{1} << 28;
constexpr Index most_multiplications = Index{1} << 40;
constexpr Index most_tiles = Index{1} << 16;
constexpr Index most_inner_parts = 1024;

Index inner_part(Index extent, Index parts) {
  return column_grain * grains_in(grains_in(extent, column_grain), parts);
}

std::optional<std::string> broken_compute_rule(const Plan& plan, const Product& product,
                                               Index tiles) {
  const Index row_blocks = grains_in(product.rows, row_grain);
  const Index column_blocks = grains_in(product.columns, column_grain);
  if (plan.r > row_blocks) {
    return fmt::format("the row rule R <= ceil(M/2): {} is over {}", plan.r, row_blocks);
  }
  if (plan.c > column_blocks) {
    return fmt::format("the column rule C <= ceil(N/16): {} is over {}", plan.c, column_blocks);
  }
  if (plan.k > most_inner_parts) {
    return fmt::format("the limit K <= {}: it is {}", most_inner_parts, plan.k);
  }
  if (const Index part = inner_part(product.inner, plan.k); (plan.k - 1) * part >= product.inner) {
    return fmt::format("the inner rule that no part is empty: {} parts of {} overrun {}", plan.k,
                       part, product.inner);
  }
  if (const Index used = plan.r * plan.c * plan.k; used > tiles) {
    return fmt::format("the tile rule R*C*K <= tiles: {} is over {}", used, tiles);
  }
  return std::nullopt;
}

std::optional<std::string> broken_result_rule(const Plan& plan, const Product& product) {
  const Index rr = plan.result_rows;
  const Index rc = plan.result_columns;
  if (rr > plan.k / rc) {
    return fmt::format("the owner rule rr*rc <= K: {}*{} is over {}", rr, rc, plan.k);
  }
  if (const Index most = product.rows / plan.r; rr > most) {
    return fmt::format("the row rule rr <= M/R: {} is over {}", rr, most);
  }
  if (const Index most = grains_in(product.rows, row_grain); plan.r * rr > most) {
    return fmt::format("the row rule R*rr <= ceil(M/2): {} is over {}", plan.r * rr, most);
  }
  if (const Index most = grains_in(product.columns, column_grain) / plan.c; rc > most) {
    return fmt::format("the column rule rc <= ceil(N/16)/C: {} is over {}", rc, most);
  }
  return std::nullopt;
}

struct Overlap {
  Index part;
  Span span;
};

/// The parts of a split axis that `span` meets, and where.
std::vector<Overlap> overlaps(const std::vector<Span>& parts, Span span) {
  std::vector<Overlap> found;
  for (auto part = std::ranges::upper_bound(parts, span.begin, {}, &Span::end);
       part != parts.end() && part->begin < span.end; ++part) {
    found.push_back(
        {part - parts.begin(), {std::max(part->begin, span.begin), std::min(part->end, span.end)}});
  }
  return found;
}

void add_pieces(const Plan& plan, const Shard& shard, const std::vector<Span>& block_rows,
                const std::vector<Span>& block_columns, std::vector<Piece>& pieces) {
  for (const auto& [r, rows] : overlaps(block_rows, shard.rows)) {
    for (const auto& [c, columns] : overlaps(block_columns, shard.columns)) {
      Piece piece{shard.tile, rows, columns, {}, 0};
      piece.contributors.reserve(static_cast<std::size_t>(plan.k));
      for (Index k = 0; k < plan.k; ++k) {
        piece.contributors.push_back((r * plan.k + k) * plan.c + c);
        if (piece.contributors.back() == shard.tile) piece.first = k;
      }
      pieces.push_back(std::move(piece));
    }
  }
}

// No two fields of the text form look alike, except the two bare numbers, of which the operation
// comes first. That is what lets a user leave any of them out.

constexpr std::string_view batch_prefix = "batch-";
constexpr std::array<std::string_view, 7> words{"interleaved", "standard", "normal", "complete",
                                                "streamed",    "batch-N",  "direct"};

struct Fields {
  std::optional<Index> operation, columns;
  std::optional<std::vector<Index>> compute, result;
  std::optional<Memory> memory;
  std::optional<std::optional<Index>> batch;
};

template <class T>
void set_once(std::optional<T>& field, T value, std::string_view what) {
  if (field) fail("it gives the {} twice.", what);
  field.emplace(std::move(value));
}

Index number_in(std::string_view digits, std::string_view field, std::uint64_t least) {
  const auto value = parse_unsigned(digits);
  if (!value || *value < least || *value > std::numeric_limits<std::int32_t>::max()) {
    fail("{} needs whole numbers from {} to 2**31 - 1.", excerpt(field), least);
  }
  return static_cast<Index>(*value);
}

void read_numbers(std::string_view field, bool is_first, Fields& fields) {
  const auto parts = split(field, 'x');
  if (parts.size() == 1) {
    set_once(is_first ? fields.operation : fields.columns, number_in(field, field, 0), "columns");
    return;
  }
  if (parts.size() > 3) fail("{} is neither RxCxK nor rrxrc.", excerpt(field));
  std::vector<Index> factors;
  factors.reserve(parts.size());
  for (const std::string_view part : parts) factors.push_back(number_in(part, field, 1));
  const bool is_compute = factors.size() == 3;
  set_once(is_compute ? fields.compute : fields.result, std::move(factors),
           is_compute ? "compute grid" : "result factors");
}

void read_word(std::string_view field, Fields& fields) {
  if (field == "interleaved" || field == "standard") {
    set_once(fields.memory, field == "standard" ? Memory::standard : Memory::interleaved, "memory");
  } else if (field == "complete") {
    set_once(fields.batch, {}, "reduction");
  } else if (field == "streamed") {
    set_once(fields.batch, {1}, "reduction");
  } else if (field.starts_with(batch_prefix)) {
    set_once(fields.batch, {number_in(field.substr(batch_prefix.size()), field, 1)}, "reduction");
  } else if (field == "swapped") {
    fail("only the normal orientation can be run, not the swapped one.");
  } else if (field != "normal" && field != "direct") {
    fail("{} is unknown. {}", excerpt(field), suggest(field, words));
  }
}

Fields read_fields(std::string_view text) {
  Fields fields;
  bool is_first = true;
  const std::string lower = to_lower(text);
  for (const std::string_view part : split(lower, ':')) {
    const std::string_view field = trim(part);
    if (field.empty()) fail("a field is empty.");
    if (is_digit(field.front())) {
      read_numbers(field, is_first, fields);
    } else {
      read_word(field, fields);
    }
    is_first = false;
  }
  return fields;
}

Index widest_block(const Plan& plan, const Product& product) {
  return column_grain * grains_in(grains_in(product.columns, column_grain), plan.c);
}

}  // namespace

void check_sizes(const Sizes& sizes) {
  const auto check = [](std::string_view name, Index value, Index most) {
    if (value < 1 || value > most) fail("{} must be from 1 to {}, not {}.", name, most, value);
  };
  check("m", sizes.rows, most_extent);
  check("inner", sizes.inner, most_extent);
  check("hidden", sizes.hidden, most_extent);
  check("tiles", sizes.tiles, most_tiles);
  const auto [m, inner, hidden, tiles] = sizes;
  if (std::max({m * inner, m * hidden, inner * hidden}) > most_elements ||
      m * inner * hidden > most_multiplications) {
    fail(
        "m={}, inner={} and hidden={} are too large to sweep.\n"
        "A matrix may have 2**28 elements, and m*inner*hidden may be 2**40.",
        m, inner, hidden);
  }
}

std::optional<std::string> broken_rule(const Plan& plan, const Product& product, Index tiles) {
  if (std::min({plan.r, plan.c, plan.k, plan.result_rows, plan.result_columns,
                plan.batch.value_or(1)}) < 1) {
    return "the rule that every factor and batch is at least 1";
  }
  if (auto rule = broken_compute_rule(plan, product, tiles)) return rule;
  return broken_result_rule(plan, product);
}

std::optional<std::string> broken_rule(const Mapping& mapping, Index tiles) {
  const auto broken = [](const std::string& how) {
    return "the rule that it is a permutation of the tiles: " + how;
  };
  if (std::ssize(mapping) != tiles) {
    return broken(fmt::format("it has {} entries for {} tiles", mapping.size(), tiles));
  }
  std::vector<bool> is_taken(mapping.size());
  for (const Index tile : mapping) {
    if (tile < 0 || tile >= tiles) return broken(fmt::format("there is no tile {}", tile));
    if (is_taken[static_cast<std::size_t>(tile)]) {
      return broken(fmt::format("tile {} comes twice", tile));
    }
    is_taken[static_cast<std::size_t>(tile)] = true;
  }
  return std::nullopt;
}

std::optional<std::string> broken_rule(const Layout& layout, const Sizes& sizes) {
  if (auto rule = broken_rule(layout.up, sizes.up(), sizes.tiles)) return "up breaks " + *rule;
  if (auto rule = broken_rule(layout.down, sizes.down(), sizes.tiles)) {
    return "down breaks " + *rule;
  }
  if (layout.mapping.empty()) return std::nullopt;
  if (auto rule = broken_rule(layout.mapping, sizes.tiles)) return "the mapping breaks " + *rule;
  return std::nullopt;
}

std::vector<Span> split_axis(Index extent, Index parts, Index grain) {
  const Index grains = grains_in(extent, grain);
  std::vector<Span> spans;
  for (Index part = 0, begin = 0; part < parts; ++part) {
    const Index end = begin + grain * (grains / parts + (part < grains % parts ? 1 : 0));
    spans.push_back({begin, end});
    begin = end;
  }
  return spans;
}

std::vector<Span> split_inner(Index extent, Index parts) {
  return split_axis(parts * inner_part(extent, parts), parts, column_grain);
}

std::vector<Index> Geometry::arrivals(const Piece& piece, Index epoch) const {
  std::vector<Index> tiles;
  const Index end = std::min((epoch + 1) * batch, std::ssize(piece.contributors) - 1);
  for (Index other = epoch * batch; other < end; ++other) {
    const Index k = other < piece.first ? other : other + 1;
    tiles.push_back(piece.contributors[static_cast<std::size_t>(k)]);
  }
  return tiles;
}

Geometry geometry_of(const Plan& plan, const Product& product) {
  const Index batch = std::min(plan.batch.value_or(plan.k), plan.k - 1);
  Geometry geometry{{}, {}, {}, batch, batch == 0 ? 1 : grains_in(plan.k - 1, batch)};

  const auto block_rows = split_axis(product.rows, plan.r, row_grain);
  const auto block_inner = split_inner(product.inner, plan.k);
  const auto block_columns = split_axis(product.columns, plan.c, column_grain);
  for (const Span rows : block_rows) {
    for (const Span inner : block_inner) {
      for (const Span columns : block_columns) {
        geometry.blocks.push_back({std::ssize(geometry.blocks), rows, inner, columns});
      }
    }
  }

  // The whole output is split afresh, so a shard may straddle blocks.
  const auto shard_columns =
      split_axis(product.columns, plan.c * plan.result_columns, column_grain);
  for (const Span rows : split_axis(product.rows, plan.r * plan.result_rows, row_grain)) {
    for (const Span columns : shard_columns) {
      geometry.shards.push_back({std::ssize(geometry.shards), rows, columns});
      add_pieces(plan, geometry.shards.back(), block_rows, block_columns, geometry.pieces);
    }
  }
  return geometry;
}

std::string to_text(const Plan& plan, const Product& product) {
  return fmt::format("{}:{}x{}x{}:{}x{}:{}:{}:normal:{}:direct", static_cast<int>(plan.operation),
                     plan.r, plan.c, plan.k, plan.result_rows, plan.result_columns,
                     widest_block(plan, product),
                     plan.memory == Memory::standard ? "standard" : "interleaved",
                     plan.batch ? fmt::format("{}{}", batch_prefix, *plan.batch) : "complete");
}

Plan amend_plan(Plan plan, std::string_view text, const Product& product) {
  try {
    const Fields fields = read_fields(text);
    if (const auto id = static_cast<Index>(plan.operation); fields.operation.value_or(id) != id) {
      fail("its operation must be {}.", id);
    }
    if (const auto& grid = fields.compute) {
      plan.r = (*grid)[0];
      plan.c = (*grid)[1];
      plan.k = plan.result_rows = (*grid)[2];
      plan.result_columns = 1;
    }
    if (const auto& factors = fields.result) {
      plan.result_rows = (*factors)[0];
      plan.result_columns = (*factors)[1];
    }
    plan.memory = fields.memory.value_or(plan.memory);
    plan.batch = fields.batch.value_or(plan.batch);
    if (const Index widest = widest_block(plan, product);
        fields.columns.value_or(widest) != widest) {
      fail("{} columns in {} parts make blocks of {}. Correct that field, or leave it out.",
           product.columns, plan.c, widest);
    }
    return plan;
  } catch (const Error& error) {
    fail("{} is not a plan for the {} product: {}", excerpt(text),
         plan.operation == Operation::up ? "up" : "down", error.what());
  }
}

}  // namespace shardwise::mlp
