#include <gmock/gmock.h>

#include <cstdlib>
#include <map>
#include <optional>

#include "base/os/file.hpp"
#include "storage/remote/settings.hpp"
#include "support.hpp"

namespace shardwise::remote {
namespace {

using test::fails_with;

/// An empty home, and none of the variables of whoever runs the tests.
class RemoteCredentials : public testing::Test {
 protected:
  void SetUp() override {
    std::vector<std::string> names;
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      for (const char* prefix : {"AWS_", "HF_", "HUGGING_", "XDG_", "SHARDWISE_HTTP_"}) {
        if (text.starts_with(prefix)) names.emplace_back(text.substr(0, text.find('=')));
      }
    }
    for (const std::string& name : names) set(name, "");
    set("HOME", home_ / "");
  }

  void TearDown() override {
    for (const auto& [name, value] : saved_) {
      value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
    }
  }

  void set(const std::string& name, const std::string& value) {
    const char* before = std::getenv(name.c_str());
    saved_.emplace(name, before != nullptr ? std::optional<std::string>(before) : std::nullopt);
    ::setenv(name.c_str(), value.c_str(), 1);
  }

  void save(const std::string& folder, const std::string& name, std::string_view text) {
    os::make_folders(home_ / folder);
    os::write_new_file(home_ / (folder + "/" + name), text);
  }

 private:
  test::TemporaryFolder home_;
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(RemoteCredentials, TheHubsTokenComesFromTheFirstSourceThatHasOne) {
  EXPECT_EQ(hub_token(), "");
  save(".cache/huggingface", "token", "\xEF\xBB\xBF saved\r\n");
  EXPECT_EQ(hub_token(), "saved");
  save("hf", "token", "home");
  set("HF_HOME", "~/hf");
  EXPECT_EQ(hub_token(), "home");
  set("HUGGING_FACE_HUB_TOKEN", "old");
  EXPECT_EQ(hub_token(), "old");
  set("HF_TOKEN", "ne\nw\n");
  EXPECT_EQ(hub_token(), "new");
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True");
  EXPECT_EQ(hub_token(), "");
}

TEST_F(RemoteCredentials, WithNothingSetS3GoesUnsigned) {
  const AwsAccount account = aws_account();
  EXPECT_EQ(account.keys.id, "");
  EXPECT_EQ(account.region, "us-east-1");
  EXPECT_EQ(account.endpoint, "");
}

TEST_F(RemoteCredentials, AProfileIsReadAsPeopleSaveIt) {
  save(".aws", "credentials",
       "\xEF\xBB\xBF[work] ; mine\r\n# note\r\nAWS_ACCESS_KEY_ID=id\r\n"
       "  aws_secret_access_key = a/b+c#d= # new\r\n[default]\r\naws_session_token = other\r\n");
  save(".aws", "config",
       "[profile  work]\nservices = own\ns3 =\n  region = nested\nregion: eu-west-1\n"
       "[services own]\ns3 =\n  endpoint_url = http://h:9\n");
  set("AWS_PROFILE", "work");
  const AwsAccount account = aws_account();
  EXPECT_EQ(account.keys.id, "id");
  EXPECT_EQ(account.keys.secret, "a/b+c#d=");
  EXPECT_EQ(account.keys.session_token, "");
  EXPECT_EQ(account.region, "eu-west-1");
  EXPECT_EQ(account.endpoint, "http://h:9");
}

TEST_F(RemoteCredentials, VariablesComeFirstAndAreNotMixedWithAProfilesKeys) {
  save(".aws", "config",
       "[default]\naws_access_key_id=a\naws_secret_access_key=b\naws_session_token=c\nregion=d\n");
  EXPECT_EQ(aws_account().keys.session_token, "c");
  set("AWS_ACCESS_KEY_ID", "id");
  EXPECT_THAT(aws_account, fails_with("only one of"));
  set("AWS_SECRET_ACCESS_KEY", "secret");
  set("AWS_DEFAULT_REGION", "region");
  set("AWS_ENDPOINT_URL", "http://all");
  set("AWS_ENDPOINT_URL_S3", "http://s3");
  const AwsAccount account = aws_account();
  EXPECT_EQ(account.keys.id, "id");
  EXPECT_EQ(account.keys.session_token, "");
  EXPECT_EQ(account.region, "region");
  EXPECT_EQ(account.endpoint, "http://s3");
  set("AWS_SESSION_TOKEN", "a\r\nHost: b");
  EXPECT_THAT(aws_account, fails_with("control character"));
}

TEST_F(RemoteCredentials, AProfileThatIsNamedMustExist) {
  set("AWS_PROFILE", "typo");
  EXPECT_THAT(aws_account, fails_with("profile 'typo'"));
}

TEST_F(RemoteCredentials, ABadSettingIsAnErrorThatNamesIt) {
  for (const char* name :
       {"SHARDWISE_HTTP_RETRIES", "SHARDWISE_HTTP_TIMEOUT", "SHARDWISE_HTTP_BACKOFF"}) {
    for (const char* value : {"-1", "soon", "nan"}) {
      set(name, value);
      EXPECT_THAT([] { Settings::from_environment(); }, fails_with(name));
    }
    set(name, "2");
  }
  const Settings settings = Settings::from_environment();
  EXPECT_EQ(settings.retries, 2);
  EXPECT_EQ(settings.timeout, 2);
  EXPECT_EQ(settings.backoff, 2);
}

}  // namespace
}  // namespace shardwise::remote
