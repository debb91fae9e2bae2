#include "core/run/executor.h"

#include "core/base/log.h"

namespace runslot {
namespace {

// These events bring all that their step needs. An exit must be recorded even where the facts
// cannot be read.
bool needsFacts(const Event& event) {
  return !isOneOf<event::Unsupervised, event::Regranted, event::Moved, event::Resized,
                  event::Identified, event::Delivered, event::Exit>(event);
}

Watched watchedIn(const Event& event) {
  if (const auto* exited = std::get_if<event::Exited>(&event)) return exited->watched;
  return isOneOf<event::Exit>(event) ? std::get<event::Exit>(event).watched : Watched{};
}

void carryOut(World& world, Effect effect, const Event& event, Run& run) {
  switch (effect) {
    case Effect::save:
      if (!run.ended()) return world.save(run);
      // Its record is on its way, and its CPUs are to be freed whatever happens here.
      attempt("mark a run as ended", [&] { world.save(run); });
      return;
    case Effect::supervise: run.supervisor = world.supervise(run); return;
    case Effect::measure: run.record = world.measure(run, watchedIn(event)); return;
    case Effect::spool: return world.spool(run);
    case Effect::restart_counters: return world.restartCounters(run);
    case Effect::freeze:
    case Effect::thaw: return world.setFrozen(run, effect == Effect::freeze);
    case Effect::kill: return world.kill(run);
    case Effect::release:
      if (auto next = execute(world, event::Released{world.release(run)}))
        run = std::move(next->run);
      return;
    case Effect::request_window: return world.requestWindow(run);
    case Effect::free_cpus: attempt("free a job's CPUs", [&] { world.freeCpus(run); });
  }
}

// False if the step goes on without the lock, and so may save nothing. A stopped process may have
// the lock, and a window must still release its jobs.
bool lockFor(World& world, const Event& event) {
  try {
    world.lock();
    return true;
  } catch (const Error&) {
    if (isOneOf<event::WindowEnds>(event)) return false;
    throw;
  }
}

}  // namespace

std::optional<Step> execute(World& world, const Event& event) {
  const bool locked = lockFor(world, event);
  std::optional<Step> result;
  if (std::optional<Run> run = world.load()) {
    const Facts facts = needsFacts(event) ? world.facts(*run) : Facts{};
    result = step(std::move(*run), event, facts);
    for (const Effect effect : result->effects) {
      if (effect >= Effect::release) world.unlock();
      if (locked || effect != Effect::save) carryOut(world, effect, event, result->run);
    }
  }
  world.unlock();
  return result;
}

}  // namespace runslot
