#pragma once

#include "core/condor/ranks.h"
#include "core/condor/sandbox.h"

namespace runslot {

// Sends the CPU time of a parallel job's rank to the job's ad. It waits for no answer, and a report
// that is lost costs only that figure.
//
// It connects before the job starts. A starter serves one request of each open connection between
// a SIGCHLD and its look at the child, so the last report then gets through before it ends.
class RankReporter {
 public:
  // Reports nothing if the site has turned chirp off. Throws if the starter does not listen.
  RankReporter(const Rank& rank, const Sandbox& sandbox);

  // HTCondor kills the other ranks once the first has exited, and then hears no more of them. So
  // they report while they run, too.
  [[nodiscard]] bool isDue() const { return proxy_ && uptime() >= next_; }
  void report(const Record::Cpu& cpu);

 private:
  void send(const std::string& request) const;

  Rank rank_;
  UniqueFd proxy_;
  Nanos began_ = uptime();
  Nanos next_ = began_ + untilNextReport(rank_, 0s);
};

}  // namespace runslot
