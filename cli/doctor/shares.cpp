#include <set>

#include "cli/doctor/findings.h"
#include "core/policy/callers.h"
#include "core/run/records.h"
#include "core/store/spool.h"

namespace runslot {
namespace {

// Whether the shares were read as a weight, though the caller could have meant CPUs.
bool hasUnreadShares(const Record& record, const Config& config) {
  const Caller& caller = callerNamed(record.job.scheduler);
  const std::uint64_t shares = record.grant.shares.value_or(0);
  if (caller.shares == SharesAre::weight || caller.shares == SharesAre::any_request) return false;
  const Policy& policy = config.policyFor({.uid = record.uid,
                                           .gid = record.uid,
                                           .scheduler = std::string(caller.scheduler),
                                           .shares = shares,
                                           .owner = record.job.owner,
                                           .image = record.job.image});
  return requestOf(caller, {.shares = shares}, policy.shares_per_cpu).source !=
         RequestSource::shares;
}

}  // namespace

void checkShares(Findings& findings, const Config& config) {
  findings.check("shares", [&] {
    const StateDir dir(config.state_dir);
    int seen = 0;
    std::map<std::uint64_t, std::string> unread;  // each with one container that had them
    const auto note = [&](const Record& record) {
      if (!record.grant.shares) return;
      ++seen;
      if (hasUnreadShares(record, config))
        unread[*record.grant.shares] = displayName(record.id, record.job.name);
    };
    openHistory(dir, config.ledger).forEach({.limit = 200}, note);
    for (const Run& run : dir.loadRuns()) {
      if (!run.ended()) note(liveRecord(dir, run));
    }
    Strings examples;
    for (const auto& [shares, name] : unread)
      examples.push_back(fmt::format("{} of {}", shares, inQuotes(name)));
    const std::string named =
        "these shares were read as a weight, and not as CPUs: " + someOf(examples);
    for (const std::uint64_t unit : {std::uint64_t{100}, std::uint64_t{1024}}) {
      const auto is_step = [&](const auto& each) { return each.first % unit == 0; };
      if (unit != config.policy.shares_per_cpu &&
          std::any_of(unread.begin(), unread.end(), is_step))
        return findings.warn(
            named,
            fmt::format("if their caller means CPUs, set \"shares_per_cpu\": {} for it", unit));
    }
    findings.pass(fmt::format("{} for each CPU, against {}{}", config.policy.shares_per_cpu,
                              counted(seen, "recent container"),
                              unread.empty() ? "" : "; " + named));
  });
}

}  // namespace runslot
