#include "cli/text/when.h"
#include "reports/text/table.h"
#include "shim/command_line.h"
#include "shim/update.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

CommandLine lineOf(std::string_view text) {
  const auto words = split(text, ' ');
  return CommandLine::parse(Strings(words.begin(), words.end()));
}

TEST(CommandLine, IsReadAsRuncReadsIt) {
  for (const char* text :
       {"--root /r --log create --log-format json create --bundle B --pid-file P ID",
        "--rootless=true --root=/r create ID -b B", "-root /r --debug create -b=B --no-pivot ID",
        "--root /x --root /r create --bundle=B -- ID"}) {
    const CommandLine line = lineOf(text);
    EXPECT_EQ(fmt::format("{}{}{}{}", line.root(), line.command, fmt::join(line.operands, " "),
                          line.value({"bundle", "b"}).value()),
              "/rcreateIDB")
        << text;
    EXPECT_EQ(fmt::to_string(fmt::join(line.args, " ")), text);
  }
  EXPECT_TRUE(lineOf("--cgroup-manager systemd run ID").systemdDriver());
  EXPECT_FALSE(lineOf("--systemd-cgroup=false run ID").systemdDriver());
  EXPECT_FALSE(lineOf("exec -u 1 ID ls --help").wantsHelp());
}

TEST(CommandLine, OnlyOurOwnFlagIsTakenOut) {
  const CommandLine line = lineOf("--debug --runslot-config F exec ID x --runslot-config G");
  EXPECT_EQ(line.config, "F");
  EXPECT_EQ(fmt::to_string(fmt::join(line.args, " ")), "--debug exec ID x --runslot-config G");
}

TEST(CommandLine, UpdateFlagsMeanWhatTheJsonWould) {
  EXPECT_EQ(
      dump(resourcesInFlags(lineOf("update --cpu-share 200 --memory=1.5G ID --cpuset-cpus 1"))),
      R"({"cpu":{"cpus":"1","shares":200},"memory":{"limit":1610612736}})");
}

TEST(Times, AreTakenAsPeopleTypeThem) {
  ::setenv("TZ", "CET-1", 1);
  ::tzset();
  const auto typed = [](const char* text) {
    return rfc3339(parseTime(text, 1'772'620'200s, "--since")).substr(0, 16);
  };
  for (const auto& [text, utc] : {std::pair{"now", "2026-03-04T10:30"},
                                  {"2h ago", "2026-03-04T08:30"},
                                  {"1 day", "2026-03-03T10:30"},
                                  {"Yesterday 9am", "2026-03-03T08:00"},
                                  {"monday", "2026-03-01T23:00"},
                                  {"14:30", "2026-03-04T13:30"},
                                  {"2026-03-01", "2026-02-28T23:00"},
                                  {"1 March 2026 14:30", "2026-03-01T13:30"},
                                  {"2026-03-01T14:30:00.123Z", "2026-03-01T14:30"},
                                  {"2026-03-01 14:30 -05:00", "2026-03-01T19:30"},
                                  {"@60", "1970-01-01T00:01"}}) {
    EXPECT_EQ(typed(text), utc) << text;
  }
  for (const char* text : {"", "5", "03/04/2026", "2026-02-30", "25:00", "soon"})
    EXPECT_ERROR(typed(text), "--since");
  EXPECT_EQ(parseDuration("1h30m"), 90min);
}

TEST(Csv, ACellIsNeverAFormula) {
  EXPECT_EQ(csvLine({"=1", " @a", -1, nullptr, "a,\"b\""}), "'=1,' @a,-1,,\"a,\"\"b\"\"\"\n");
}

}  // namespace
}  // namespace runslot
