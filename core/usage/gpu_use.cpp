#include "core/usage/gpu_use.h"

#include "core/usage/diagnosis.h"
#include "core/usage/figure.h"

namespace runslot {
namespace {

GpuVerdict verdictFor(double busy_share) {
  return busy_share < 0.01  ? GpuVerdict::idle
         : busy_share < 0.5 ? GpuVerdict::wasteful
                            : GpuVerdict::fits;
}

}  // namespace

Figure GpuMeter::Total::over(double active_seconds) const {
  if (seconds == 0 || seconds < 0.75 * active_seconds - 1) return std::nullopt;
  return sum * active_seconds / seconds;
}

void GpuMeter::add(const GpuSample& sample) {
  const GpuActivity activity = follower_.next(sample);
  if (!sample.active) return;
  const double seconds = toSeconds(sample.until - sample.since);
  peak_memory_ = std::max(peak_memory_, activity.memory_bytes);
  const double own = activity.busy.value_or(0);
  if (activity.busy) {
    busy_ = {busy_.sum + own * seconds, busy_.seconds + seconds};
    unknown_seconds_ += activity.unknown_busy * seconds;
  }
  // A site may end a job for its idle GPU, so any doubt ends the idle time.
  const bool is_idle = activity.busy == 0.0 && activity.unknown_busy == 0;
  idle_seconds_ = is_idle ? idle_seconds_ + seconds : 0;
  if (!activity.joules) return;
  // Where the driver tells what others did, energy goes by busy time. Otherwise it goes evenly.
  const double all = activity.others_busy ? own + *activity.others_busy : 0;
  const double share = all > 0 ? own / all : 1.0 / sample.jobs;
  joules_ = {joules_.sum + *activity.joules * share, joules_.seconds + seconds};
}

Record::GpuUse GpuMeter::use(std::string name, double active_seconds) const {
  Record::GpuUse use{.name = std::move(name),
                     .busy_seconds = rounded(busy_.over(active_seconds), 100),
                     .peak_memory_bytes = peak_memory_,
                     .joules = rounded(joules_.over(active_seconds), 1)};
  if (!use.busy_seconds) return use;
  use.idle_seconds = rounded(idle_seconds_, 1);
  // The work that nobody could be named for may have been this job's, as it is under MPS.
  const GpuVerdict verdict = verdictFor(busy_.sum / busy_.seconds);
  if (active_seconds >= kShortestDiagnosed &&
      verdict == verdictFor((busy_.sum + unknown_seconds_) / busy_.seconds))
    use.verdict = verdict;
  return use;
}

}  // namespace runslot
