#include "report/document.hpp"

#include <gmock/gmock.h>

namespace shardwise::doc {
namespace {

using testing::HasSubstr;
using testing::Not;

Document document_with(std::vector<Section> sections) {
  return {.command = "test", .title = "Title", .headline = "Top", .sections = std::move(sections)};
}

TEST(Document, WhatIsEmptyIsLeftOutOfBothForms) {
  const Document document = document_with(
      {{"Unused", {Paragraph{}, Bullets{}, Facts{{"Unused", ""}}, Table{{{"Unused"}}}, Names{}}},
       {"Used", {Table{{{"A"}, {"Unused"}, {"C"}}, {{{"one", "", "3"}}}}}}});
  EXPECT_EQ(render_text(document), "Top\n\nUsed\n  A    C\n  one  3\n");
  EXPECT_THAT(render_html(document), HasSubstr("<td>one</td><td>3</td>"));
  EXPECT_THAT(render_html(document), Not(HasSubstr("Unused")));
}

TEST(Document, EachFormCountsTheRowsThatItDoesNotShow) {
  const Table table{.columns = {{page_only("Name")}},
                    .rows = {{{"first"}}, {.cells = {"second"}, .page_only = true}},
                    .total = 5};
  const Document document = document_with({{.blocks = {table}}});
  EXPECT_EQ(render_text(document), "Top\n\nfirst\nand 4 more, which the JSON report has\n");
  EXPECT_THAT(render_html(document), testing::ContainsRegex("Name.*first.*second.*And 3 more"));
}

TEST(Document, ChartsAreDrawnOnlyForThePage) {
  int drawn = 0;
  const Charts charts{[&] { return Markup::of("<svg>{}</svg>", ++drawn); }};
  const Document document = document_with({{"Charts", {charts}}});
  EXPECT_EQ(render_text(document), "Top\n");
  EXPECT_THAT(render_html(document), HasSubstr("<svg>1</svg>"));
}

TEST(Document, FactsOfOneGroupShareALineInTheTerminal) {
  const Facts facts{{"Shape", "(3,)"}, {"Max", "2", "errors"}, {"Mean", "1", "errors"}};
  EXPECT_EQ(render_text(document_with({{.blocks = {facts}}})),
            "Top\n\nshape   (3,)\nerrors  max 2, mean 1\n");
}

TEST(Document, ATableTooWideForTheTerminalRepeatsItsFirstColumn) {
  const std::string wide(70, 'x');
  const Table table{
      .columns = {{"K"}, {"A"}, {"B"}}, .rows = {{{"k", wide, wide}}}, .may_split = true};
  EXPECT_EQ(render_text(document_with({{.blocks = {table}}})),
            "Top\n\nK  A\nk  " + wide + "\n\nK  B\nk  " + wide + "\n");
}

TEST(Document, TextInEveryPlaceStaysText) {
  const std::string text = "<b>\x1b";
  const Names names{text, text, 1, [&](std::size_t) -> std::string_view { return text; }};
  const Section section{
      .heading = link(text, name(text)),
      .blocks = {Paragraph{text}, Note{text}, Bullets{{text}},
                 Facts{{text, text}, {text, text, text}}, Table{{{text}}, {{{text}}}, text}, names},
      .id = text};
  const Document document{text, text, false, verdict(false, text), {}, {section}};
  for (const std::string& rendered : {render_text(document), render_html(document)}) {
    EXPECT_THAT(rendered, HasSubstr(R"(\x1b)"));
    EXPECT_THAT(rendered, Not(HasSubstr("\x1b")));
  }
  EXPECT_THAT(render_html(document), Not(HasSubstr("<b>")));
}

}  // namespace
}  // namespace shardwise::doc
