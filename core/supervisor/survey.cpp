#include "core/supervisor/survey.h"

#include "core/kernel/totals.h"
#include "core/usage/demand.h"

namespace runslot {
namespace {

// The files that surveys may read: so many at once, and then so many for each second of the job.
constexpr double kFirstFiles = 2000;
constexpr double kFilesPerSecond = 15;

// A few single looks could all miss what a thread sleeps for, so the first surveys take several.
constexpr Nanos kWatchSleepUntil = 12s;

// A young job is surveyed at each sample, so that a short one has a few surveys too.
Nanos pauseAt(Nanos age, bool has_run) { return has_run ? std::min<Nanos>(age / 12, 5s) : 10s; }

}  // namespace

void Surveyor::consider(const Cgroup& cgroup, Nanos active, Nanos cpu,
                        const ThreadReadings& before) {
  if (survey_.pending() || (last_ && active - *last_ < pauseAt(active, cpu != cpu_)) ||
      static_cast<double>(files_read_) > kFirstFiles + kFilesPerSecond * toSeconds(active))
    return;
  const Nanos between = active - last_.value_or(0s);
  last_ = active;
  cpu_ = cpu;
  survey_.begin([cgroup, active, between, before] {
    Survey survey{active, readCpuTotal(cgroup), readThreads(cgroup, before), readFileUse(cgroup)};
    if (active < kWatchSleepUntil)
      watchSleep(survey.threads, busiestSleepers(before, survey.threads, between));
    return survey;
  });
}

std::optional<Survey> Surveyor::take(Nanos patience) {
  auto survey = survey_.take(patience);
  if (!survey) return std::nullopt;
  // Reading a status takes about as long as two other files.
  for (const ThreadReading& thread : survey->threads)
    files_read_ += thread.allowed.empty() ? 1U : 3U;
  if (survey->files) files_read_ += 3 * survey->files->processes;
  return survey;
}

}  // namespace runslot
