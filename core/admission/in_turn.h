#pragma once

#include "core/admission/admit.h"

namespace runslot {

// A job that waits for CPUs of its own. That may take hours, so it gets the config that is in force
// when its turn comes.
struct WaitingJob {
  std::function<Config()> load_again;
  std::function<Run(const Config&)> plan;
  std::function<void(const std::string&)> on_wait;  // is called once, with the reason
};

// As admit(), but waits until all earlier waiters are admitted, the node is open, and the job can
// have all of its CPUs. Until then the job has no run and no grant. Throws a Refusal if it could
// never have those CPUs.
Run admitInTurn(Config config, const WaitingJob& job,
                const std::function<void(const Run&)>& pass_on);

}  // namespace runslot
