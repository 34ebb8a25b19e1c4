#include <fstream>

#include "base/json.hpp"
#include "formats/file_formats.hpp"
#include "formats/npy.hpp"
#include "formats/safetensors.hpp"
#include "shardwise/array_set.hpp"
#include "storage/source.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

std::shared_ptr<const Source> source_of(const std::string& bytes) {
  return std::make_shared<MemorySource>("input", std::as_bytes(std::span(bytes)));
}

/// Every prefix and every one-byte change must be read or refused by name. The sanitizers watch.
void expect_damage_is_survived(const std::string& good, Array (*open)(const std::string&)) {
  ASSERT_NO_THROW(load(open(good)));
  for (std::size_t at = 0; at < good.size(); ++at) {
    std::vector<std::string> damaged{good.substr(0, at)};
    for (const char byte : "\xFF\x80\\(['9"s + '\0') damaged.emplace_back(good)[at] = byte;
    for (const std::string& bytes : damaged) {
      try {
        load(open(bytes));
        EXPECT_EQ(bytes.size(), good.size()) << "a prefix was read";
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), testing::StartsWith("input"));
      }
    }
  }
}

TEST(Npy, DamageIsSurvived) {
  const ArraySpec spec{DType::parse("[('a', '<i4', (2,)), ('\\xe9', [('t', '<M8[ns]')])]"), {3, 2}};
  expect_damage_is_survived(
      make_npy_header(spec) + std::string(spec.bytes(), 'x'), [](const auto& bytes) {
        return stored_array({source_of(bytes), read_npy_header(*source_of(bytes))});
      });
}

TEST(Safetensors, DamageIsSurvived) {
  const std::string header = R"({"x":{"dtype":"I16","shape":[2,2],"data_offsets":[0,8]}})";
  const std::string file =
      static_cast<char>(header.size()) + std::string(7, '\0') + header + "12345678";
  expect_damage_is_survived(file, [](const auto& bytes) {
    const auto archive = open_safetensors({source_of(bytes), source_of(bytes)});
    return stored_array(archive->member(find_member(*archive, "input", std::nullopt), {}));
  });
}

TEST(Safetensors, AHeaderIsWrittenAsTheFormatSpellsIt) {
  using Tensors = std::vector<std::pair<std::string, ArraySpec>>;
  const std::vector<std::pair<std::string, std::string>> metadata{{"format", "pt"}};
  const Tensors tensors{{"b\"", {Scalar::bfloat16, {}}},
                        {"a", {DType::parse("float4_e2m1fn_x2"), {3, 2}}}};
  const std::string header = make_safetensors_header(tensors, metadata);
  EXPECT_EQ(header.size() % 8, 0);
  EXPECT_EQ(header.substr(8, header.rfind('}') - 7),
            R"({"__metadata__":{"format":"pt"},"b\"":{"dtype":"BF16","shape":[],)"
            R"("data_offsets":[0,2]},"a":{"dtype":"F4","shape":[3,4],"data_offsets":[2,8]}})");
  const std::string file = header + "12345678";
  EXPECT_EQ(open_safetensors({source_of(file), source_of(file)})->remarks().metadata, metadata);

  const auto refusal = [](const Tensors& bad) {
    return [bad] { make_safetensors_header(bad, {}); };
  };
  EXPECT_THAT(refusal({{"a", {Scalar::complex128, {1}}}}), fails_with("complex128"));
  EXPECT_THAT(refusal({{"__metadata__", tensors[0].second}}), fails_with("Rename"));
  EXPECT_THAT(refusal({{"\xFF", tensors[0].second}}), fails_with("UTF-8"));
}

TEST(Model, HasTheMetadataOfAllItsFilesAndTheFilesThatHoldNoArrays) {
  using Metadata = std::vector<std::pair<std::string, std::string>>;
  const TemporaryFolder folder;
  for (const std::string name : {"a", "b"}) {
    const std::vector<std::pair<std::string, ArraySpec>> tensors{{name, {Scalar::uint8, {1}}}};
    std::ofstream(folder / (name + ".safetensors"))
        << make_safetensors_header(tensors, Metadata{{"format", "pt"}, {name, "1"}}) << 'x';
  }
  const std::string index = folder / "model.safetensors.index.json";
  std::ofstream(index) << R"({"weight_map": {"a": "a.safetensors", "b": "b.safetensors"}})";
  for (const char* name : {"config.json", "tokenizer.model", "flax_model.msgpack", ".hidden",
                           "pytorch_model.bin.index.json", "training_args.bin"}) {
    std::ofstream(folder / name) << "{}";
  }
  for (const std::string& source : {folder.path(), index}) {
    const ArraySet set = open_set(source);
    EXPECT_EQ(set.remarks().metadata, (Metadata{{"format", "pt"}, {"a", "1"}, {"b", "1"}}));
    EXPECT_THAT(set.remarks().companions,
                ElementsAre(folder / "config.json", folder / "tokenizer.model"));
  }
}

TEST(Npz, DamageIsSurvived) {
  // np.savez_compressed(file, x=np.arange(6, dtype="i2"))
  const std::string file =
      "\x50\x4b\x03\x04\x2d\x00\x00\x00\x08\x00\x00\x00\x21\x00\xd6\xd5\x15\xf9\xff\xff\xff\xff"
      "\xff\xff\xff\xff\x05\x00\x14\x00\x78\x2e\x6e\x70\x79\x01\x00\x10\x00\x8c\x00\x00\x00\x00"
      "\x00\x00\x00\x50\x00\x00\x00\x00\x00\x00\x00\x9b\xec\x17\xea\x1b\x10\xc9\xc8\x50\xc6\x50"
      "\xad\x9e\x92\x5a\x9c\x5c\xa4\x6e\xa5\xa0\x6e\x93\x69\xa4\xae\xa3\xa0\x9e\x96\x5f\x54\x52"
      "\x94\x98\x17\x9f\x5f\x94\x92\x0a\x12\x77\x4b\xcc\x29\x4e\x05\x8a\x17\x67\x24\x16\xa4\x02"
      "\xf9\x1a\x66\x3a\x9a\x3a\x0a\xb5\x0a\x14\x00\x2e\x06\x06\x46\x06\x26\x06\x66\x06\x16\x06"
      "\x56\x06\x00\x50\x4b\x01\x02\x2d\x03\x2d\x00\x00\x00\x08\x00\x00\x00\x21\x00\xd6\xd5\x15"
      "\xf9\x50\x00\x00\x00\x8c\x00\x00\x00\x05\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80"
      "\x01\x00\x00\x00\x00\x78\x2e\x6e\x70\x79\x50\x4b\x05\x06\x00\x00\x00\x00\x01\x00\x01\x00"
      "\x33\x00\x00\x00\x87\x00\x00\x00\x00\x00"s;
  expect_damage_is_survived(file, [](const auto& bytes) {
    const auto archive = open_npz({source_of(bytes), source_of(bytes)});
    const Array array =
        stored_array(archive->member(find_member(*archive, "input", std::nullopt), {}));
    EXPECT_THAT(values_of<std::int16_t>(array), ElementsAre(0, 1, 2, 3, 4, 5));
    return Array(array);
  });
}

TEST(Json, KeepsLongIntegersAndWritesOnlyValidText) {
  const std::string text = R"({"b": [123456789012345678901234567890, -1, 0.5], "a": {"": null}})";
  EXPECT_EQ(Json::parse(text).dump(), text);
  EXPECT_EQ(Json(Json::List{std::numeric_limits<double>::infinity(), "\xFF\n"}).dump(),
            "[null, \"\xEF\xBF\xBD\\n\"]");
  EXPECT_THAT([] { Json::parse(std::string(100'000, '[')); }, fails_with("limit of 200"));
}

}  // namespace
}  // namespace shardwise::test
