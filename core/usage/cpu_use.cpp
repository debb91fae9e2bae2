#include "core/usage/cpu_use.h"

namespace runslot {
namespace {

double ratioOf(Nanos part, Nanos whole) {
  return static_cast<double>(part.count()) / static_cast<double>(whole.count());
}

Nanos cpuAt(Nanos time, Nanos CpuSample::*clock, const CpuSample& before, const CpuSample& after) {
  const double share = ratioOf(time - before.*clock, after.*clock - before.*clock);
  return before.cpu + std::chrono::duration_cast<Nanos>((after.cpu - before.cpu) * share);
}

}  // namespace

void CpuMeter::add(const CpuSample& sample) {
  if (sample.wall <= last_.wall) return;
  trackPeak(sample);
  trackTimeline(sample);
  // The kernel adds a running thread's time at each tick, so a sample can be that much too high.
  const Nanos granted = fromSeconds(toSeconds(sample.active - last_.active) * sample.granted_cpus);
  const Nanos beyond = sample.cpu - last_.cpu - granted;
  if (beyond > fromSeconds(0.015 * sample.granted_cpus)) borrowed_ += beyond;
  last_ = sample;
}

void CpuMeter::trackPeak(const CpuSample& sample) {
  if (sample.active <= recent_.back().active) return;
  // However long the window, about a thousand samples describe it.
  if (recent_.size() > 1 &&
      recent_.back().active - recent_[recent_.size() - 2].active < window_ / 1000) {
    recent_.pop_back();
  }
  recent_.push_back(sample);
  const Nanos from = sample.active - window_;
  if (from < Nanos{}) return;
  while (recent_[1].active <= from) recent_.pop_front();
  const Nanos used = sample.cpu - cpuAt(from, &CpuSample::active, recent_[0], recent_[1]);
  peak_ = std::max(peak_.value_or(0), ratioOf(used, window_));
}

void CpuMeter::trackTimeline(const CpuSample& sample) {
  for (Nanos next; (next = step_ * static_cast<std::int64_t>(marks_.size())) <= sample.wall;) {
    marks_.push_back(cpuAt(next, &CpuSample::wall, last_, sample));
    if (marks_.size() <= kLongestTimeline) continue;
    for (std::size_t index = 0; 2 * index < marks_.size(); ++index)
      marks_[index] = marks_[2 * index];
    marks_.resize((marks_.size() + 1) / 2);
    step_ *= 2;
  }
}

Timeline CpuMeter::timeline() const {
  Timeline timeline{step_, {}};
  for (std::size_t index = 1; index < marks_.size(); ++index) {
    timeline.cores.push_back(ratioOf(marks_[index] - marks_[index - 1], step_));
  }
  // Over a sliver of a step, the kernel's ticks would show as a spike.
  const Nanos rest = last_.wall - step_ * static_cast<std::int64_t>(timeline.cores.size());
  if (rest > (timeline.cores.empty() ? Nanos{} : step_ / 10)) {
    timeline.cores.push_back(ratioOf(last_.cpu - marks_.back(), rest));
  }
  return timeline;
}

}  // namespace runslot
