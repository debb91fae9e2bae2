#pragma once

#include <array>
#include <string>
#include <string_view>

#include "core/condor/classad.h"
#include "core/model/record.h"

namespace runslot {

// A ClassAd literal. Text stays a string, whatever is in it.
[[nodiscard]] std::string adLiteral(const Json& value);

// A "Name = literal" line for each member of the object.
[[nodiscard]] std::string adLines(const Json& attributes);

// Letters, digits and "_" alone.
[[nodiscard]] bool isPlainWord(std::string_view word);

// "slot1" or "slot1_12", with whatever prefix the site chose.
[[nodiscard]] bool isSlotName(std::string_view name);

// The user and the system time of all ranks of a parallel job.
inline constexpr std::array<std::string_view, 2> kRanksMetrics{"RunslotRanksUserCpuSeconds",
                                                               "RunslotRanksSysCpuSeconds"};

// The metrics that the startd must be told of. The job's ad gets each with "Usage" appended.
[[nodiscard]] Strings usageMetrics();

// The signals by which the starter would end this job. Bit 0 is signal 1.
[[nodiscard]] std::uint64_t killSignalsIn(std::string_view job_ad);

// A run's figures as attributes. Those of a job that still runs have no receipt.
[[nodiscard]] std::string usageLines(const Record& record, Nanos now_since_epoch,
                                     std::string_view receipt);

// Lets the figures of a plain job's exit have its energy at most once in a run. A job can exit and
// start again as often as it likes, and the totals would add up to a trace of power.
class EnergyOnce {
 public:
  // The record, without its energy unless it is the first of an exit that is no checkpoint. A job
  // that forges its `job_ad` chooses only which exit that is.
  [[nodiscard]] Record shown(Record record, std::string_view job_ad);

 private:
  bool told_ = false;
};

// The usage in an ad that is not ours, such as that of GPUs. Only numbers are kept, since a line
// that the starter cannot parse would hide all that follows it.
[[nodiscard]] std::string otherUsageIn(std::string_view ad);

// A cron job's output that gives these lines to the job in a slot, and to no later one. An urgent
// one makes the startd advertise its slots now.
[[nodiscard]] std::string slotAd(const Job& job, Nanos admitted_since_epoch, std::string_view lines,
                                 bool urgent);

}  // namespace runslot
