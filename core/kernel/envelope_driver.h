#pragma once

#include "core/kernel/envelope.h"

namespace runslot {

// Makes, changes and removes envelopes. What differs between their kinds is hidden here.

// An envelope is made in two steps. The first never waits, and so may be taken under a lock. The
// quota of a leaf is left to whoever makes the leaf.
void prepareEnvelope(const Envelope& envelope, const Limits& limits);
void activateEnvelope(const Envelope& envelope, const Limits& limits);

// Gives the envelope the real-time bandwidth that its leaf is about to get, if any. Throws a
// Refusal if the parent has too little.
void handDownRealTime(const Envelope& envelope, const RealTime& budget);

struct Adjustment {
  Envelope envelope;
  Limits limits;
  std::optional<std::string> failure;  // set by adjustEnvelopes()
};

// Waits for systemd at most `patience`. An envelope that is gone counts as done.
void adjustEnvelopes(std::vector<Adjustment>& adjustments, Nanos patience);

// Also removes an empty leaf. Throws if a process is left.
void removeEnvelope(const Envelope& envelope, Nanos patience);

}  // namespace runslot
