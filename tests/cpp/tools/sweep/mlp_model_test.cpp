#include <gmock/gmock.h>

#include <stdexcept>

#include "tools/sweep/mlp/cases.hpp"
#include "tools/sweep/mlp/cohort.hpp"
#include "tools/sweep/mlp/model.hpp"

namespace shardwise::mlp {
namespace {

using testing::FieldsAre;
using testing::HasSubstr;
using testing::Optional;

constexpr Sizes sizes;

Layout layout_named(std::string_view name) {
  for (const CaseList list : {CaseList::base, CaseList::followup, CaseList::confirm}) {
    for (const Variant& variant : list_cases(list, default_control(sizes), sizes.tiles)) {
      if (variant.name == name) return variant.layout();
    }
  }
  throw std::out_of_range(std::string(name));
}

Model model_named(std::string_view name) { return model_of(layout_named(name), sizes); }

TEST(MlpModel, TheSumsFormulaGivesTheCyclesMeasuredOnTheDevice) {
  EXPECT_EQ(sum_cycles(2208, 4), 4974);
  EXPECT_EQ(sum_cycles(576, 15), 3090);
}

TEST(MlpModel, GivesTheTrafficScratchAndChangeOfEachPublishedVariant) {
  struct Row {
    std::string_view name;
    Traffic Model::*product;
    Index epochs, bound, bytes, scratch, predicted, published;
  };
  const Index control = model_named("control").cycles();
  for (const Row& row : {
           Row{"control", &Model::down, 1, 4'704, 23'574'528, 21'504, 0, 0},
           {"down-result-5x3", &Model::down, 1, 4'560, 25'136'896, 19'456, -96, -1'698},
           {"down-result-4x3", &Model::down, 1, 5'520, 25'170'944, 23'552, 1'566, 1'512},
           {"down-result-7x2", &Model::down, 1, 6'720, 25'147'008, 28'672, 3'702, 2'418},
           {"down-result-3x3", &Model::down, 1, 7'440, 25'198'080, 31'744, 4'656, 4'074},
           {"down-batch-7", &Model::down, 2, 8'400, 23'574'528, 12'096, 5'502, 4'242},
           {"down-batch-4", &Model::down, 4, 16'608, 23'574'528, 8'064, 17'586, 15'660},
           {"down-batch-2", &Model::down, 7, 28'944, 23'574'528, 5'376, 35'790, 32'514},
           {"down-batch-1", &Model::down, 14, 46'080, 23'574'528, 4'032, 66'618, 59'892},
           {"control", &Model::up, 1, 3'408, 18'903'168, 22'080, 0, 0},
           {"up-result-2x2", &Model::up, 1, 5'888, 25'042'432, 29'440, 4'676, 4'134},
           {"up-batch-2", &Model::up, 2, 6'672, 18'903'168, 17'664, 7'464, 6'930},
           {"up-batch-1", &Model::up, 3, 8'928, 18'903'168, 13'248, 13'920, 13'074},
           {"both-mixed", &Model::up, 1, 5'888, 25'042'432, 29'440, 4'580, 2'430},
       }) {
    SCOPED_TRACE(row.name);
    const Model model = model_named(row.name);
    const Traffic& traffic = model.*row.product;
    EXPECT_EQ(traffic.epochs, row.epochs);
    EXPECT_EQ(traffic.bound, row.bound);
    EXPECT_EQ(traffic.moved * float16_bytes, row.bytes);
    EXPECT_EQ(traffic.scratch * float16_bytes, row.scratch);
    EXPECT_EQ(model.cycles() - control, row.predicted);
    const Index cycles = 175'140 + row.published;
    EXPECT_THAT(published_cycles(layout_named(row.name), sizes),
                Optional(FieldsAre(cycles, cycles)));
  }
}

TEST(MlpModel, TheUnpairedGatherHasThePublishedBound) {
  EXPECT_EQ(model_named("mapping-transpose-92").gather_bound, 33'408);
}

TEST(MlpModel, EachMappingHasItsKnownEntriesAndPairs) {
  struct Row {
    std::string_view name;
    Index first, second, third, weighted_sum, pairs;
  };
  for (const Row& row : {
           Row{"control", 1, 2, 3, 1062085536, 720},
           {"mapping-transpose-2", 736, 1, 737, 929460176, 720},
           {"mapping-transpose-4", 368, 736, 1104, 863418160, 720},
           {"mapping-transpose-16", 92, 184, 276, 815781296, 240},
           {"mapping-transpose-32", 46, 92, 138, 810368016, 0},
           {"mapping-transpose-46", 32, 64, 96, 810368016, 0},
           {"mapping-transpose-92", 16, 32, 48, 815781296, 0},
           {"mapping-transpose-184", 8, 16, 24, 830938480, 0},
           {"mapping-transpose-368", 4, 8, 12, 863418160, 0},
           {"mapping-block-368-92-base", 4, 8, 12, 1049795440, 0},
           {"mapping-block-368-4-base", 92, 184, 276, 1049795440, 720},
           {"mapping-block-360-24-base", 15, 30, 45, 1048213776, 0},
           {"mapping-block-360-15-base", 24, 48, 72, 1048213776, 288},
           {"mapping-block-92-2-base", 46, 1, 47, 1061583216, 720},
       }) {
    SCOPED_TRACE(row.name);
    const Layout layout = layout_named(row.name);
    const auto at = [&](Index tile) { return layout.execution_tile(tile); };
    EXPECT_EQ((Mapping{at(0), at(1), at(2), at(3), at(1471)}),
              (Mapping{0, row.first, row.second, row.third, 1471}));
    Index sum = 0;
    for (Index tile = 0; tile < sizes.tiles; ++tile) sum += tile * at(tile);
    EXPECT_EQ(sum, row.weighted_sum);
    EXPECT_EQ(model_of(layout, sizes).pairs, row.pairs);
  }
}

TEST(MlpModel, PublishedCyclesBelongToALayoutAtThePublishedSizes) {
  const auto cycles = [](std::string_view name, const Sizes& at = sizes) {
    return published_cycles(layout_named(name), at);
  };
  EXPECT_THAT(cycles("mixed-repeat"), Optional(FieldsAre(173'442, 173'442)));
  EXPECT_THAT(cycles("mapping-block-92-2-base"), Optional(FieldsAre(174'132, 174'132)));
  EXPECT_THAT(cycles("winner-repeat-2"), Optional(FieldsAre(172'158, 172'158)));
  EXPECT_THAT(cycles("mapping-transpose-46"), Optional(FieldsAre(178'116, 189'816)));
  EXPECT_FALSE(cycles("mapping-transpose-4-mixed"));
  EXPECT_FALSE(cycles("down-result-5x1"));
  EXPECT_FALSE(cycles("control", {.rows = 121}));
}

TEST(MlpModel, ASampleWhoseCountsAreNotTheModelsIsCaught) {
  const Model model{{.epochs = 1, .moved = 20, .scratch = 30},
                    {.epochs = 2, .moved = 40, .scratch = 50}};
  const std::string most =
      "up_epochs=1 up_reduction_elements=20 up_scratch_elements=30 down_epochs=2 "
      "down_reduction_elements=40 ";
  EXPECT_EQ(disagreement(most + "down_scratch_elements=50", model), std::nullopt);
  EXPECT_THAT(disagreement(most + "down_scratch_elements=51", model),
              Optional(HasSubstr("down_scratch_elements=51, and the model has 50")));
  EXPECT_THAT(disagreement(most, model), Optional(HasSubstr("no down_scratch_elements")));
}

}  // namespace
}  // namespace shardwise::mlp
