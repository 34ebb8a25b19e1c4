#include <gmock/gmock.h>

#include <map>
#include <random>

#include "shardwise/error.hpp"
#include "tools/sweep/mlp/cases.hpp"
#include "tools/sweep/mlp/plan.hpp"

namespace shardwise::mlp {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Optional;
using testing::ThrowsMessage;

constexpr Sizes plan_sizes;

std::vector<Index> lengths(const std::vector<Span>& spans) {
  std::vector<Index> found;
  found.reserve(spans.size());
  for (const Span span : spans) found.push_back(span.size());
  return found;
}

Plan down_plan(std::string_view text) {
  return amend_plan(default_control(plan_sizes).down, text, plan_sizes.down());
}

TEST(MlpPlan, AnAxisSplitsIntoWholeGrainsWithTheLongerPartsFirst) {
  EXPECT_THAT(lengths(split_axis(729, 4, row_grain)), ElementsAre(184, 182, 182, 182));
  std::vector<Index> columns(85, 48);
  columns.resize(92, 32);
  EXPECT_EQ(lengths(split_axis(4304, 92, column_grain)), columns);
  EXPECT_EQ(lengths(split_inner(4304, 15)), std::vector<Index>(15, 288));
}

TEST(MlpPlan, TheControlPrintsAsPublishedAndParsesBack) {
  const Variant control = default_control(plan_sizes);
  const std::string up = "0:4x92x4:4x1:48:interleaved:normal:complete:direct";
  const std::string down = "2:4x24x15:15x1:48:standard:normal:complete:direct";
  EXPECT_EQ(to_text(control.up, plan_sizes.up()), up);
  EXPECT_EQ(to_text(control.down, plan_sizes.down()), down);
  EXPECT_EQ(amend_plan({.operation = Operation::up}, up, plan_sizes.up()), control.up);
  EXPECT_EQ(amend_plan({.operation = Operation::down}, down, plan_sizes.down()), control.down);
}

TEST(MlpPlan, FieldsThatAreLeftOutStayAsTheyWere) {
  const auto text = [](std::string_view change) {
    return to_text(down_plan(change), plan_sizes.down());
  };
  EXPECT_EQ(text("5x3"), "2:4x24x15:5x3:48:standard:normal:complete:direct");
  EXPECT_EQ(text("streamed"), "2:4x24x15:15x1:48:standard:normal:batch-1:direct");
  EXPECT_EQ(text(" 2X36x9 : Batch-4"), "2:2x36x9:9x1:32:standard:normal:batch-4:direct");
}

TEST(MlpPlan, AMalformedPlanSaysWhatIsWrong) {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"", "empty"},
           {"0:4x24x15", "operation must be 2"},
           {"4x0x15", "from 1"},
           {"4x99999999999x15", "2**31"},
           {"1x2x3x4", "neither"},
           {"5x3:3x5", "twice"},
           {"batch-0", "from 1"},
           {"compleet", "'complete'"},
           {"swapped", "normal orientation"},
           {"2:4x24x15:15x1:32", "blocks of 48"},
       }) {
    const std::string& given = text;
    EXPECT_THAT([&] { down_plan(given); }, ThrowsMessage<Error>(HasSubstr(cause))) << text;
  }
}

TEST(MlpPlan, EachRuleIsNamedWhenItIsBroken) {
  for (const auto& [text, rule] : std::map<std::string, std::string>{
           {"366x1x1", "R <= ceil(M/2)"},
           {"1x73x1", "C <= ceil(N/16)"},
           {"1x1x19", "no part is empty"},
           {"5x24x15", "R*C*K <= tiles"},
           {"8x2", "rr*rc <= K"},
           {"100x1x14:8x1", "rr <= M/R"},
           {"100x1x14:4x1", "R*rr <= ceil(M/2)"},
           {"1x4", "rc <= ceil(N/16)/C"},
       }) {
    EXPECT_THAT(broken_rule(down_plan(text), plan_sizes.down(), plan_sizes.tiles),
                Optional(HasSubstr(rule)));
  }
}

TEST(MlpPlan, PiecesCoverTheOutputOnceAndSumEachInnerPartOnce) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the cases are to repeat
  const auto up_to = [&](Index most) { return 1 + static_cast<Index>(random()) % most; };
  for (int tried = 0; tried < 200;) {
    const Product product{up_to(40), up_to(200), up_to(150)};
    const Plan plan{Operation::up, up_to(4), up_to(4), up_to(7), up_to(4), up_to(3), up_to(7)};
    if (broken_rule(plan, product, 200)) continue;
    ++tried;
    const Geometry geometry = geometry_of(plan, product);
    std::vector<Index> terms(static_cast<std::size_t>(product.rows * product.columns));
    for (const Piece& piece : geometry.pieces) {
      std::vector<Index> tiles{piece.contributors.at(static_cast<std::size_t>(piece.first))};
      for (Index epoch = 0; epoch < geometry.epochs; ++epoch) {
        std::ranges::copy(geometry.arrivals(piece, epoch), std::back_inserter(tiles));
      }
      ASSERT_THAT(tiles, testing::UnorderedElementsAreArray(piece.contributors));
      for (const Index tile : tiles) {
        const Block& block = geometry.blocks.at(static_cast<std::size_t>(tile));
        const Index row_end = std::min({piece.rows.end, block.rows.end, product.rows});
        const Index end = std::min({piece.columns.end, block.columns.end, product.columns});
        for (Index i = std::max(piece.rows.begin, block.rows.begin); i < row_end; ++i) {
          for (Index j = std::max(piece.columns.begin, block.columns.begin); j < end; ++j) {
            terms[static_cast<std::size_t>(i * product.columns + j)] +=
                std::min(block.inner.end, product.inner) - block.inner.begin;
          }
        }
      }
    }
    ASSERT_EQ(terms, std::vector<Index>(terms.size(), product.inner)) << to_text(plan, product);
  }
}

TEST(MlpPlan, AMappingMustBeAPermutation) {
  EXPECT_EQ(broken_rule(Mapping{2, 0, 1}, 3), std::nullopt);
  EXPECT_THAT(broken_rule(Mapping{0, 1}, 3), Optional(HasSubstr("2 entries for 3 tiles")));
  EXPECT_THAT(broken_rule(Mapping{0, 1, 1}, 3), Optional(HasSubstr("tile 1 comes twice")));
  EXPECT_THAT(broken_rule(Mapping{0, 1, 3}, 3), Optional(HasSubstr("no tile 3")));
  EXPECT_THAT(transposed(5, 12).rejection, Optional(HasSubstr("5 does not divide 12")));
  EXPECT_THAT(blocked(4, 2, 10).entries, ElementsAre(0, 2, 1, 3, 4, 6, 5, 7, 8, 9));
}

TEST(MlpPlan, TheDefaultControlFitsAnySizes) {
  for (const Index rows : {1, 3, 121}) {
    for (const Index width : {1, 17, 1152}) {
      for (const Index tiles : {1, 7, 64, 5000}) {
        const Sizes few{rows, width, 3 * width, tiles};
        EXPECT_EQ(broken_rule(default_control(few), few), std::nullopt);
      }
    }
  }
}

}  // namespace
}  // namespace shardwise::mlp
