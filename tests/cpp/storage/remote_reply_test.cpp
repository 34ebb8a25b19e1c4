#include <gmock/gmock.h>

#include <array>

#include "storage/remote/exchange.hpp"
#include "storage/remote/service.hpp"
#include "storage/runs.hpp"
#include "support.hpp"

namespace shardwise::remote {
namespace {

using test::fails_with;
using testing::ElementsAre;

std::vector<std::string> names_of(const std::vector<Entry>& entries) {
  std::vector<std::string> names;
  names.reserve(entries.size());
  for (const Entry& entry : entries) names.push_back(entry.name + (entry.is_folder ? "/" : ""));
  return names;
}

TEST(RemoteReply, WaitsDoubleUpToEight) {
  std::vector<double> waits;
  for (const std::uint64_t failures : {0, 1, 2, 3, 4, 99}) {
    waits.push_back(wait_before_retry(failures));
  }
  EXPECT_THAT(waits, ElementsAre(1, 2, 4, 8, 8, 8));
}

TEST(RemoteReply, AServerSetsTheWaitWithinALimit) {
  const std::pair<std::string, std::string> quota{"ratelimit", R"("a";r=5;t=9, "b";r=0;t=20)"};
  EXPECT_EQ(wait_before_retry(0, {429, {quota, {"retry-after", "3"}}}), 21);
  EXPECT_EQ(wait_before_retry(0, {503, {quota, {"retry-after", "3"}}}), 4);
  EXPECT_EQ(wait_before_retry(0, {503, {{"retry-after", "86400"}}}), 301);
  EXPECT_EQ(wait_before_retry(1, {503, {{"retry-after", "soon"}}}), 2);
}

TEST(RemoteReply, AContentRangeMustBePossible) {
  EXPECT_EQ(parse_content_range("bytes 2-9/10"), (ContentRange{2, 10, 10}));
  EXPECT_EQ(parse_content_range("bytes 0-0/*"), (ContentRange{0, 1, {}}));
  for (const char* text : {"", "bytes */10", "bytes 2-10/10", "bytes 3-2/10", "bytes 1-2",
                           "items 1-2/3", "bytes 0-18446744073709551615/*"}) {
    EXPECT_FALSE(parse_content_range(text)) << text;
  }
}

TEST(RemoteReply, FindsTheNextLinkAmongOthers) {
  const Reply reply{200, {{"link", R"(</a>; rel="prev", </b?c=1,2;3>; rel="next", </d>; rel=x)"}}};
  EXPECT_EQ(reply.next_link(), "/b?c=1,2;3");
  EXPECT_EQ((Reply{200, {{"link", R"(</a>; rel="prev")"}}}).next_link(), "");
}

TEST(RemoteReply, ServerTextLosesSecretsBeforeItIsCutShort) {
  EXPECT_EQ(scrubbed("why? key1 \x1b Basic abc= /a?sig=1 b", {"", "key", "key1"}),
            "why? [hidden] \\x1b [hidden] /a[hidden] b");
  const std::string lead(236, 'x');
  EXPECT_EQ(scrubbed(lead + "hf_secret and more", {"hf_secret"}), lead + "[hidden]...");
}

TEST(Runs, NeighboursMergeUntilARunIsLong) {
  std::array<std::byte, 10> bytes{};
  std::vector<ByteRequest> requests;
  for (const std::uint64_t offset : {0, 15, 31, 100, 110, 120, 125, 130, 50})
    requests.push_back({offset, bytes});
  std::vector<std::array<std::uint64_t, 3>> found;
  for (std::span<const ByteRequest> left = requests; !left.empty();
       left = left.subspan(found.back()[2])) {
    const auto run = first_run(left, {.reach = 6, .length = 30});
    found.push_back({run.begin, run.end, run.reads.size()});
  }
  EXPECT_THAT(found,
              ElementsAre(ElementsAre(0, 25, 2), ElementsAre(31, 41, 1), ElementsAre(100, 130, 3),
                          ElementsAre(125, 140, 2), ElementsAre(50, 60, 1)));
}

TEST(RemoteListing, TheHubsPageGivesWhatIsDirectlyInTheFolder) {
  const std::string page = R"([{"type": "file", "path": "d/a"}, {"type": "file", "path": "d"},
    {"type": "directory", "path": "d/b"}, {"type": "file", "path": "d/b/c"},
    {"type": "file", "path": "d/.."}])";
  EXPECT_THAT(names_of(parse_hub_listing(page, "d/")), ElementsAre("a", "b/"));
  for (const char* text : {"<html>", "{}", "[1]", R"([{"type": "file"}])"}) {
    EXPECT_THAT([&] { parse_hub_listing(text, ""); }, fails_with("not a JSON listing"));
  }
}

TEST(RemoteListing, S3KeysKeepEveryCharacter) {
  const Page page = parse_s3_listing(
      R"(<?xml version="1.0"?><ListBucketResult xmlns="x"><Prefix>d/</Prefix><KeyCount>3</KeyCount>
      <IsTruncated>true</IsTruncated><NextContinuationToken>a&amp;b</NextContinuationToken>
      <Contents><Key>d/</Key></Contents><Contents><Key>d/a +=%41&amp;lt;&#233;&#x20AC; </Key>
      </Contents><CommonPrefixes><Prefix>d/b/</Prefix></CommonPrefixes></ListBucketResult>)",
      "d/");
  EXPECT_THAT(names_of(page.entries), ElementsAre("a +=%41&lt;é€ ", "b/"));
  EXPECT_EQ(page.next, "a&b");

  const Page encoded = parse_s3_listing(
      "<ListBucketResult><EncodingType>url</EncodingType><Contents><Key>a+b%2B</Key></Contents>"
      "</ListBucketResult>",
      "");
  EXPECT_THAT(names_of(encoded.entries), ElementsAre("a b+"));
  EXPECT_EQ(encoded.next, "");
}

TEST(RemoteListing, AnS3KeyMayBeOnlyWhiteSpace) {
  const char* text = "<ListBucketResult><Contents><Key> \r</Key></Contents></ListBucketResult>";
  EXPECT_THAT(names_of(parse_s3_listing(text, "").entries), ElementsAre(" \r"));
}

TEST(RemoteListing, AnErrorThatIsCutShortStillGivesItsCode) {
  EXPECT_EQ(xml_text("<Error><Code>SlowDown</Code><Message>Plea", "Code"), "SlowDown");
  EXPECT_EQ(xml_text("Bad Gateway", "Code"), "");
}

TEST(RemoteListing, AnS3PageThatIsCutShortIsNoListing) {
  EXPECT_THAT([] { parse_s3_listing("<ListBucketResult><Contents><Key>a</Key></Contents>", ""); },
              fails_with("not an XML listing"));
  const char* stuck = "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>";
  EXPECT_THAT([&] { parse_s3_listing(stuck, ""); }, fails_with("how to go on"));
}

TEST(RemoteListing, PagesAreJoinedWithoutRepeats) {
  const auto entries = read_pages([](const std::string& next) {
    if (next.empty()) return Page{{{"a"}}, "1"};
    return next == "1" ? Page{{}, "2"} : Page{{{"a"}, {"b"}}, ""};
  });
  EXPECT_THAT(names_of(entries), testing::UnorderedElementsAre("a", "b"));
}

TEST(RemoteListing, PagesThatNeverEndAreAnError) {
  int count = 0;
  const auto fresh = [&] { return std::to_string(++count); };
  EXPECT_THAT([&] { read_pages([&](const auto&) {
                      return Page{{{fresh()}}, "same"};
                    }); },
              fails_with("never end"));
  EXPECT_THAT([&] { read_pages([&](const auto&) {
                      return Page{{{"same"}}, fresh()};
                    }); },
              fails_with("never end"));
  EXPECT_THAT([&] { read_pages([&](const auto&) {
                      return Page{{{fresh()}}, fresh()};
                    }); },
              fails_with("more than"));
}

}  // namespace
}  // namespace shardwise::remote
