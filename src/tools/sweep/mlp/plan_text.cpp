#include <algorithm>
#include <array>
#include <limits>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "tools/sweep/mlp/plan.hpp"

// No two fields of the text form look alike, except the two bare numbers, of which the operation
// comes first. That is what lets a user leave any of them out.

namespace shardwise::mlp {
namespace {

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
