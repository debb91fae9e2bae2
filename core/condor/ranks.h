#pragma once

#include "core/model/record.h"

// A job of the parallel universe has a starter for each of its ranks, and only what the first one
// reports reaches the job's ad. So each other rank sets an attribute of its own by chirp, and the
// first reports an expression that adds them up.
namespace runslot {

inline constexpr int kParallelUniverse = 11;

struct Rank {
  int number = 0;  // from 0
  int count = 1;   // of the whole job
};
RUNSLOT_JSON_DECLARE(Rank);

// Nothing unless the job is parallel.
[[nodiscard]] std::optional<Rank> rankIn(std::string_view job_ad);

// The chirp request by which a rank other than the first reports its CPU time.
[[nodiscard]] std::string rankRequest(const Rank& rank, const Record::Cpu& cpu,
                                      Nanos now_since_epoch);

// The attributes that the first rank adds to its last figures.
[[nodiscard]] std::string ranksSumLines(const Rank& rank, const Record::Cpu& cpu,
                                        Nanos now_since_epoch);

// How long a rank that has run for `age` waits with its next report.
[[nodiscard]] Nanos untilNextReport(const Rank& rank, Nanos age);

// Where a starter takes chirp requests. That is always on the loopback interface.
struct ChirpProxy {
  bool is_ipv6 = false;
  std::uint16_t port = 0;
  std::string greeting;  // the first request
};

// From the job's .chirp.config, which the job can replace.
[[nodiscard]] std::optional<ChirpProxy> chirpProxyIn(std::string_view config);

}  // namespace runslot
