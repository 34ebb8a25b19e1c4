#include "base/json.hpp"

#include "base/json_reader.hpp"
#include "base/text.hpp"
#include "support.hpp"

namespace shardwise::test {
namespace {

TEST(Json, KeepsKeysInOrderAndIntegersWhole) {
  const std::string text =
      R"({"b": [1, -2.5, 1e-07, true, null, {}], "": "é\n\u0000", "a": 123456789012345678901234})";
  EXPECT_EQ(Json::parse(text).dump(), text);
  EXPECT_EQ(Json::parse(text + std::string(3, '\0')).dump(), text);
  EXPECT_EQ(Json::parse("-0").dump(), "0");
}

TEST(Json, RoundsRealsToTheNearest) {
  for (const char* text : {"0.1", "2.2250738585072011e-308", "4.9e-324", "1e-999", "8.5e22",
                           "1.7976931348623158e308", "9007199254740993.0000000000000000001"}) {
    EXPECT_EQ(*Json::parse(text).get_if<double>(), std::strtod(text, nullptr)) << text;
  }
}

TEST(Json, AFaultIsNamedWithItsPlace) {
  for (const auto& example : std::vector<std::pair<std::string, std::string>>{
           {"", "a JSON value was expected, but the text ends"},
           {"[1,\n 2 3]", "line 2, column 4, ',' or ']' was expected, not '3]'"},
           {"[1,,2]", "not ',2]'"},
           {"[1, nul]", "not 'nul]'"},
           {"[NaN]", "a finite number"},
           {"[9e308]", "was expected, not '9e308]'"},
           {"{} {}", "the end of the text"},
           {"\"a\nb\"", "a closing quote"},
           {"\"\xFF\"", "UTF-8"},
           {"{\"\xFF\": 1}", "UTF-8"},
           {R"("\ud800")", "escape"},
           {R"("\udc00")", "not valid JSON"},
           {std::string("\xFF\xFE\x01\xD8", 4), "surrogate"},
           {std::string(201, '['), "200 levels"}}) {
    EXPECT_THAT([&] { Json::parse(example.first); }, fails_with(example.second));
  }
}

TEST(Json, OnlyLoneSurrogatesAreUnescaped) {
  std::string text = R"(\ud83d\ude42 \ud83d\ud83d\uDE42 \uDC80 \\ud800 \ud8)";
  unescape_lone_surrogates(text);
  EXPECT_EQ(text, "\\ud83d\\ude42 \xED\xA0\xBD\\ud83d\\uDE42 \xED\xB2\x80 \\\\ud800 \\ud8");
}

TEST(Text, BytesThatAreNotUtf8AreShownByNumber) {
  EXPECT_EQ(printable("é🙂\xC0\x80\xED\xA0\x80\u200B\x7F\xE2\x82"),
            R"(é🙂\xc0\x80\xed\xa0\x80\u200b\x7f\xe2\x82)");
}

}  // namespace
}  // namespace shardwise::test
