#pragma once

#include "core/kinds/plain/plain_job.h"
#include "core/store/config_source.h"
#include "core/supervisor/supervisor.h"

// Admits the processes that a starter starts. Only a job in mode enforce can fail here.
namespace runslot {

// A job's wrapper, which the starter has put in this leaf.
struct Applicant {
  Process process;
  ucred peer{};
  std::optional<std::string> leaf;
  double cpus = 0;  // those of its slot
  std::optional<std::string> owner;

  [[nodiscard]] Subject subject() const {
    return {.uid = peer.uid,
            .gid = peer.gid,
            .scheduler = "htcondor",
            .kind = Kind::plain,
            .cpus = cpus,
            .owner = owner};
  }
};

// Gives the job a run, unless its mode is off, and asks for its start. `config` is the one for
// which the starter was prepared.
void admitPlainJob(const ConfigSource& source, const Config& config, const Starter& starter,
                   const Applicant& job, const SlotAd& slot, Supervisor& supervisor);

// Admits an ssh session, or a job that restarts from its checkpoint in a new leaf.
void readmit(const Process& process, bool is_ssh_session, Supervisor& supervisor);

}  // namespace runslot
