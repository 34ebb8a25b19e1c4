#include <gmock/gmock.h>

#include "base/scheme.hpp"
#include "storage/remote/address.hpp"
#include "storage/remote/service.hpp"
#include "storage/remote/store.hpp"
#include "support.hpp"

namespace shardwise::remote {
namespace {

using test::fails_with;

HubAddress hub(std::string_view text) { return std::get<HubAddress>(parse_address(text)); }

TEST(RemoteAddress, OnlyTheFourSchemesAreAddresses) {
  for (const char* text : {"http://a", "HTTPS://a", "hf://a", "S3://a"}) {
    EXPECT_TRUE(is_address(text)) << text;
  }
  for (const char* text : {"", "http", "ftp://a", "file:///a", "dir/http://a", "s3:/a"}) {
    EXPECT_FALSE(is_address(text)) << text;
  }
}

TEST(RemoteAddress, IsShownWithoutSecrets) {
  EXPECT_EQ(shown("https://me:p@ss@host:8/a@b.npy?sig=1"), "https://host:8/a@b.npy");
  EXPECT_EQ(shown("https://token@host/a#key"), "https://host/a");
  EXPECT_EQ(shown("s3://KEY:sec/ret@bucket/a"), "s3://bucket/a");
  EXPECT_EQ(shown("hf://o/n@v1/a?token=1"), "hf://o/n@v1/a");
  EXPECT_EQ(shown("s3://bucket/shard_?.npy"), "s3://bucket/shard_?.npy");
}

TEST(RemoteAddress, APasswordThatLooksLikeAPortAndAPathIsHidden) {
  EXPECT_EQ(shown("https://u:123/SECRET@host"), "https://[hidden]@host");
  EXPECT_EQ(shown("https://[hidden]@host"), "https://[hidden]@host");
  EXPECT_EQ(shown("https://j.doe:123/SE/CRET@host/a?sig=1"), "https://[hidden]@host/a");
  EXPECT_EQ(without_secrets("see https://u:123/SECRET@host/a."), "see https://[hidden]@host/a.");
  EXPECT_EQ(shown("https://host:123/a?to=me@b&sig=1"), "https://host:123/a");
  for (const char* text : {"http://localhost:80/a@b", "http://127.0.0.1:80/a@b",
                           "http://[::1]:80/a@b", "http://host/a@b"}) {
    EXPECT_EQ(shown(text), text);
  }
  const Service service("https://u:123/SECRET@host", {});
  EXPECT_EQ(service.quote("u port 123 has no /SECRET@host", service.file_url()),
            "u port [hidden] has no /[hidden]@host");
}

TEST(RemoteAddress, LosesItsSecretsInAnyTextAndHoweverItIsMistyped) {
  for (const auto& [text, safe] : std::vector<std::pair<std::string, std::string>>{
           {" https://me:pw@host/a?sig=1", " https://host/a"},
           {"/cwd/ HTTPS://me:p@ss@host/a", "/cwd/ HTTPS://host/a"},
           {"'https://me:pw@host/a?sig=1'", "'https://host/a'"},
           {R"(["get", "ftp://me:pw@host/a?v=1", "-o"])", R"(["get", "ftp://host/a", "-o"])"},
           {"https:/me:pw@host/a?sig=1", "https:/host/a"},
           {"https//token@host/a", "https//host/a"},
           {R"(https:\\me:pw@host\a)", R"(https:\\host\a)"},
           {"https:me:pw@host.org/a", "host.org/a"},
           {"me:pw@host.org/a?X-Amz-Signature=1", "host.org/a"},
           {"s3:/KEY:sec/ret@bucket/a", "s3:/bucket/a"},
           {"https://me:two words@host/a is gone", "https://host/a is gone"},
           {"a=https://me:1x@one/,b=https://me:2x@two/", "a=https://one/,b=https://two/"},
           {"cannot open https://host/a?sig=1: gone.", "cannot open https://host/a: gone."},
           {"not 'https://me:cut-sho...'.", "not 'https://...'."}}) {
    EXPECT_EQ(without_secrets(text), safe);
    EXPECT_EQ(without_secrets(safe), safe);
  }
  for (const char* text :
       {"", "@", "run.npz:w@0", "emb/shard_?.npy", "runs/lr?=0.1/a.npy", "s3://bucket/shard_?.npy",
        "hf://o/n@v1/a.npz:k", "https://host:8000: write to me@example.org.", "me@host.org/a",
        "hf://[datasets/]OWNER/NAME[@REVISION]/PATH.", "image:1.0@sha256:ab",
        "Did you mean 'a'?"}) {
    EXPECT_EQ(without_secrets(text), text);
  }
}

TEST(RemoteAddress, FollowsTheHubsGrammar) {
  EXPECT_EQ(hub("hf://o/n"), (HubAddress{"models", "o/n", "main", ""}));
  EXPECT_EQ(hub("hf://datasets/o/n/a//b@c/"), (HubAddress{"datasets", "o/n", "main", "a/b@c"}));
  EXPECT_EQ(hub("hf://o/n@a%2Fb/c%20"), (HubAddress{"models", "o/n", "a/b", "c%20"}));
  EXPECT_EQ(hub("hf://o/n@refs/pr/3/c"), (HubAddress{"models", "o/n", "refs/pr/3", "c"}));
  EXPECT_EQ(hub("hf://o/n@refs/convert/x"), (HubAddress{"models", "o/n", "refs/convert/x", ""}));
  EXPECT_EQ(hub("hf://o/n@refs/pr/c"), (HubAddress{"models", "o/n", "refs", "pr/c"}));
}

TEST(RemoteAddress, ABadOneIsNamedWithItsFault) {
  for (const auto& example : std::vector<std::pair<std::string, std::string>>{
           {"hf://datasets/o", "hf://datasets/o is not a valid address: the form is"},
           {"hf://o/n@/a", "must follow the @"},
           {"hf://o/n/../../x", "'..'"},
           {"hf://buckets/o/n", "buckets"},
           {"s3:///a", "s3://BUCKET/KEY"},
           {"s3://KEY:secret@b/a", "s3://b/a is not"},
           {"http:///a", "no host"},
           {"http://a b/", "character"},
           {"http://a\x7Fz/", "character"},
           {"http://a%01z/", "character"},
           {"http://a:65536/", "port"}}) {
    EXPECT_THAT([&] { parse_address(example.first); }, fails_with(example.second));
  }
}

TEST(RemoteUrl, EscapesOnlyWhatCannotBeSent) {
  EXPECT_EQ(Url::parse("HTTP://Host:80/a b/é%2f+?s=a%2Fb+c\r\n#x").text(),
            "http://host/a%20b/%C3%A9%2f+?s=a%2Fb+c%0D%0A");
  EXPECT_EQ(Url::parse("https://[::1]:80?q").text(), "https://[::1]:80/?q");
  EXPECT_EQ(Url::parse("http://[fe80::1%25lo]/a/../b/.").text(), "http://[fe80::1%25lo]/b/");
  EXPECT_EQ(Url::parse("http://me:p@ss@host/a@b").user, "me:p@ss");
}

TEST(RemoteUrl, EveryByteSurvivesEncoding) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  EXPECT_EQ(percent_decode(percent_encode(bytes)), bytes);
  EXPECT_EQ(percent_encode("a/b +=%é~", "/"), "a/b%20%2B%3D%25%C3%A9~");
  EXPECT_EQ(percent_decode("%zz%4"), "%zz%4");
}

TEST(RemoteUrl, ResolvesReferencesAsRfc3986Does) {
  const Url base = Url::parse("http://a/b/c/d;p?q");
  for (const auto& [reference, expected] :
       std::vector<std::pair<std::string, std::string>>{{"g", "http://a/b/c/g"},
                                                        {"g/", "http://a/b/c/g/"},
                                                        {"/g", "http://a/g"},
                                                        {"//g", "http://g/"},
                                                        {"?y", "http://a/b/c/d;p?y"},
                                                        {"#s", "http://a/b/c/d;p?q"},
                                                        {"..", "http://a/b/"},
                                                        {"../../../g", "http://a/g"},
                                                        {"g?y/../x", "http://a/b/c/g?y/../x"}}) {
    EXPECT_EQ(base.follow(reference).text(), expected);
  }
}

TEST(RemoteUrl, AReferenceCannotLeaveTlsOrTakeThePasswordAway) {
  const Url base = Url::parse("https://me:pw@a/b");
  EXPECT_THAT([&] { (void)base.follow("http://a/b"); }, fails_with("plain http"));
  EXPECT_THAT([&] { (void)base.follow("file:///b"); }, fails_with("http://"));
  EXPECT_EQ(base.follow("https://A:443/c").user, "me:pw");
  EXPECT_EQ(base.follow("https://a:444/c").user, "");
  EXPECT_EQ(base.follow("//other/c").user, "");
}

TEST(RemoteS3, ABucketIsAHostOnlyOnAmazonAndOnlyIfTheCertificateCoversIt) {
  EXPECT_EQ(bucket_url("b", "eu-west-1", "").text(), "https://b.s3.eu-west-1.amazonaws.com/");
  EXPECT_EQ(bucket_url("a.b", "cn-north-1", "").text(),
            "https://s3.cn-north-1.amazonaws.com.cn/a.b");
  EXPECT_EQ(bucket_url("b", "auto", "http://h:9/s3/").below("../k").text(), "http://h:9/s3/b/../k");
}

TEST(RemoteS3, TheListingQueryIsCanonical) {
  EXPECT_EQ(listing_query("", ""), "?delimiter=%2F&list-type=2&prefix=");
  EXPECT_EQ(listing_query("a b/", "x+="),
            "?continuation-token=x%2B%3D&delimiter=%2F&list-type=2&prefix=a%20b%2F");
}

}  // namespace
}  // namespace shardwise::remote
