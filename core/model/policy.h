#pragma once

#include <optional>
#include <vector>

#include "core/base/json.h"

// The site's settings that a run carries with it.
namespace runslot {

enum class Mode { enforce, observe, off };
constexpr auto namesOf(Mode /*tag*/) { return nameList("enforce", "observe", "off"); }

enum class Placement { pinned, elastic, shared, backfill };
constexpr auto namesOf(Placement /*tag*/) {
  return nameList("pinned", "elastic", "shared", "backfill");
}

constexpr bool ownsCpus(Placement placement) {
  return placement == Placement::pinned || placement == Placement::elastic;
}

enum class WhenFull { share, refuse };
constexpr auto namesOf(WhenFull /*tag*/) { return nameList("share", "refuse"); }

enum class PerfMode { deny, self, node };
constexpr auto namesOf(PerfMode /*tag*/) { return nameList("deny", "self", "node"); }

enum class Arrivals { wait, refuse };
constexpr auto namesOf(Arrivals /*tag*/) { return nameList("wait", "refuse"); }

// The settings that a rule can override, and that a job keeps for life.
struct Policy {
  Mode mode = Mode::enforce;
  std::uint64_t shares_per_cpu = 100;
  Placement placement = Placement::pinned;
  // A rule has set the placement, so no caller's request changes it.
  bool placement_is_rules = false;
  bool cap = false;
  bool whole_cores = false;
  bool backfill_siblings = false;
  WhenFull when_full = WhenFull::share;
  PerfMode perf_default = PerfMode::deny;
  std::vector<PerfMode> perf_allow;
  Strings perf_count;
  Arrivals arrivals = Arrivals::wait;
  bool allow_jobs = false;
  Nanos sample_period = 1s;
  Nanos peak_window = 60s;
  std::string score = "HS23PerCpu";  // the published one that says what a CPU is worth
};
RUNSLOT_JSON_DECLARE(Policy);

// Where a record goes.
struct LedgerPlace {
  Path file = "/var/lib/runslot/usage.db";
  Nanos retention = 400 * 24h;  // zero is for ever

  // The last totals of running containers, which outlive a power cut.
  [[nodiscard]] Path checkpoints() const { return fmt::format("{}.running", file); }
  [[nodiscard]] Path scores() const { return file.parent_path() / "scores.json"; }
};
RUNSLOT_JSON_DECLARE(LedgerPlace);

// What benchmark windows do on this node.
struct WindowSettings {
  Strings foreign_cgroups;
  Nanos longest = 24h;
};
RUNSLOT_JSON_DECLARE(WindowSettings);

}  // namespace runslot
