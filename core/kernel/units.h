#pragma once

#include "core/kernel/envelope.h"
#include "core/kernel/systemd.h"

// An envelope as systemd's units.
namespace runslot {

[[nodiscard]] std::vector<UnitCall> startSlice(const Envelope& envelope, const Limits& limits);
// Changes the slice, and never the container's own scope. Any change to the scope makes systemd
// rewrite its device rules, which shuts out a GPU that another hook has let in.
[[nodiscard]] std::optional<UnitCall> adjustSlice(const Envelope& envelope, const Limits& limits);
// A call of its own, since systemd before 252 does not know that a weight of 0 means idle.
[[nodiscard]] UnitCall idleSlice(const Envelope& envelope);

// A scope's new quota is written straight to its cgroup, so that systemd leaves its device rules
// alone. This drop-in keeps a reload from bringing back the old quota.
void keepScopeQuota(const Envelope& envelope, const Quota& quota);

// The same for all the limits of an adopted cgroup, if it is a scope.
void keepAdoptedLimits(const Envelope& envelope, const Limits& limits);
void removeAdoptedLimits(const Envelope& envelope);

// A shutdown would stop the slice, and so the container, before its engine could stop it properly.
// A property cannot prevent that: systemd gives a slice its default dependencies before it reads
// any. So this writes a drop-in, and gives a call to make before the slice's start.
[[nodiscard]] UnitCall keepSliceAtShutdown(const Envelope& envelope);

[[nodiscard]] bool sliceWasStarted(const Envelope& envelope);

void removeDropIns(const Envelope& envelope);

}  // namespace runslot
