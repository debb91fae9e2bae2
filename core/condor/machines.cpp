#include "core/condor/machines.h"

#include <algorithm>
#include <cmath>

namespace runslot {
namespace {

double timesThatFit(const Shape& job, const Shape& offer) {
  const double times = std::min(offer.cpus / std::max(job.cpus, 1.0),
                                offer.memory_mib / std::max(job.memory_mib, 1.0));
  return std::floor(job.gpus > 0 ? std::min(times, offer.gpus / job.gpus) : times);
}

}  // namespace

Machines Machines::ofOneNode(double cpus, double memory_mib, std::optional<CondorVersion> condor) {
  Machines machines;
  machines.oldest_condor_ = condor;
  machines.counts_[{{cpus, memory_mib}, true}] = 1;
  return machines;
}

// A dynamic slot is a part of a partitionable one, and a backfill slot offers the same CPUs again.
Strings Machines::query() {
  return {"-constraint",
          "DynamicSlot =!= true && BackfillSlot =!= true",
          "-af",
          "TotalSlotCpus ?: Cpus",
          "TotalSlotMemory ?: Memory",
          "TotalSlotGPUs ?: 0",
          "PartitionableSlot",
          "CondorVersion"};
}

void Machines::takeLine(std::string_view line) {
  const auto next = [&] { return parseNumber<double>(takeUntil(line, ' ')).value_or(0); };
  const Shape offer{next(), next(), next()};
  if (!(offer.cpus > 0 && offer.memory_mib > 0)) return;
  ++counts_[{offer, takeUntil(line, ' ') == "true"}];
  if (const auto condor = parseCondorVersion(line))
    oldest_condor_ = std::min(*condor, oldest_condor_.value_or(*condor));
}

double Machines::atOnce(const Shape& job) const {
  double jobs = 0;
  for (const auto& [slot, count] : counts_) {
    const double times = timesThatFit(job, slot.offer);
    jobs += count * (slot.partitionable ? times : std::min(times, 1.0));
  }
  return jobs;
}

double Machines::mostMemoryFor(const Shape& job) const {
  double most = 0;
  for (const auto& [slot, count] : counts_) {
    if (timesThatFit({job.cpus, 0, job.gpus}, slot.offer) >= 1)
      most = std::max(most, slot.offer.memory_mib);
  }
  return most;
}

}  // namespace runslot
