#pragma once

#include "core/model/record.h"
#include "core/usage/demand.h"

// What a record means: how well the job fitted, why it was slow, and what to ask for next time.
// docs/advice.md explains the rules. Without a `demand`, they go by the kernel's totals alone.
namespace runslot {

// In seconds. Any program can wait for less than this as it starts, so that says nothing of a job.
inline constexpr double kShortestDelay = 0.1;
// A shorter job has had too few samples for a cause, or for advice to ask for less.
inline constexpr double kShortestDiagnosed = 2;

// Finds the cause. The advice follows from that, and the verdict from the advice.
void diagnose(Record& record, const std::optional<Demand>& demand = {});

// The time that its threads waited for a CPU, and not for each other.
[[nodiscard]] double delayByOthers(const Record& record, const Demand& demand);

// Whether the advised memory is no more than a guess, since the job ran short of it.
[[nodiscard]] bool memoryIsGuessed(const Record& record);
// That guess: twice what it had.
[[nodiscard]] Record::Count guessedMemory(const Record::Memory& memory);

// Why a run says too little of the job for a smaller request.
enum class Doubt { unfinished, brief, failed };
[[nodiscard]] std::optional<Doubt> doubtOf(const Record& record);

// The record's own advice. Earlier releases gave none, and HTCondor's figures have none. For those
// this is the request, or more if that was plainly too little.
[[nodiscard]] Record::Advice adviceIn(const Record& record);

}  // namespace runslot
