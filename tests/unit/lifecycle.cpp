#include "core/run/step.h"
#include "core/store/state_format.h"
#include "tests/unit/helpers.h"

namespace runslot {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Effects = std::vector<Effect>;

const Process kInit{10, 1};
const Facts kOpen{.caller = {20, 1}};

Facts closed(Facts facts = kOpen) {
  facts.gate.windows = {{.id = "window"}};
  return facts;
}

Facts with(bool Facts::*fact, Facts facts = kOpen) {
  facts.*fact = true;
  return facts;
}

// A run that has come to this phase in the usual way.
runslot::Run runIn(Phase phase) {
  runslot::Run run{.key = "key", .envelope = {.leaf_name = "leaf"}};
  if (phase >= Phase::created) run = step(run, event::Created{kInit}, kOpen).run;
  if (phase >= Phase::waiting) run = step(run, event::Start{}, closed()).run;
  if (phase >= Phase::starting) run = step(run, event::Check{}, kOpen).run;
  if (phase >= Phase::running) run = step(run, event::Released{}, kOpen).run;
  if (phase >= Phase::exited) run = step(run, event::Exited{}, kOpen).run;
  if (phase >= Phase::ended) run = step(run, event::Exit{}, kOpen).run;
  EXPECT_EQ(run.phase, phase);
  return run;
}

TEST(Lifecycle, MovesAsItsTableSays) {
  using enum Phase;
  using enum Effect;
  const Facts no_start_call{.waiting = Waiting::never};
  const Facts busy = with(&Facts::busy);
  const Facts paused = with(&Facts::paused);
  const Effects released{restart_counters, save, release};
  const struct {
    const char* name;
    Phase from;
    Event event;
    Facts facts;
    Phase to;
    Effects effects;
    Outcome outcome = Outcome::done;
  } moves[] = {
      {"created", admitted, event::Created{kInit}, closed(), created, {supervise, save}},
      {"created and run",
       admitted,
       event::Created{kInit},
       no_start_call,
       running,
       {supervise, save}},
      {"cannot wait",
       admitted,
       event::Created{kInit},
       closed(no_start_call),
       admitted,
       {},
       Outcome::gate_closed},
      {"created twice", created, event::Created{kInit}, kOpen, created, {}},
      {"another's process",
       running,
       event::Created{{11, 1}},
       kOpen,
       running,
       {},
       Outcome::out_of_turn},
      {"started", created, event::Start{}, kOpen, running, {restart_counters, save}},
      {"held", created, event::Start{}, closed(), waiting, {save}},
      {"started twice", running, event::Start{}, closed(), running, {}, Outcome::out_of_turn},
      {"another's start failed", running, event::StartFailed{}, kOpen, running, {}},
      {"still held", waiting, event::Check{}, closed(), waiting, {}},
      {"gate opened", waiting, event::Check{}, kOpen, starting, released},
      {"a pause is under way", waiting, event::Check{}, busy, waiting, {}},
      {"paused behind our back", waiting, event::Check{}, paused, waiting, {save}},
      {"started behind our back",
       waiting,
       event::Check{},
       closed(with(&Facts::has_begun)),
       running,
       {save}},
      {"a pause comes too late",
       starting,
       event::CallBegins{},
       busy,
       starting,
       {},
       Outcome::again_later},
      {"released", starting, event::Released{}, kOpen, running, {save}},
      {"its releaser died", starting, event::Check{}, closed(), starting, released},
      {"release met a pause", starting, event::Released{false}, paused, waiting, {save}},
      {"cannot be released", starting, event::Released{false}, kOpen, created, {kill, save}},
      {"frozen", running, event::Freeze{"window"}, closed(), running, {save, freeze}},
      {"not during a call",
       running,
       event::Freeze{"window"},
       closed(busy),
       running,
       {},
       Outcome::again_later},
      {"not by a lost window",
       running,
       event::Freeze{"old"},
       closed(),
       running,
       {},
       Outcome::out_of_turn},
      {"killed while awake", running, event::Killed{}, kOpen, running, {}},
      {"supervisor lost", running, event::Unsupervised{}, kOpen, running, {supervise, save}},
      {"already replaced", running, event::Unsupervised{kInit}, kOpen, running, {}},
      {"job exited", running, event::Exited{}, kOpen, exited, {measure, save}},
      {"frozen by HTCondor after its exit", exited, event::Check{}, paused, exited, {}},
      {"restarted", exited, event::Restarted{}, kOpen, running, {save}},
      {"never exited", running, event::Restarted{}, kOpen, running, {}, Outcome::out_of_turn},
      {"exec failed", running, event::ExecFailed{5ms}, kOpen, exited, {measure, save}},
      {"says so after its work", running, event::ExecFailed{3s}, kOpen, running, {}},
      {"says so after an hour", running, event::ExecFailed{}, {.now = {{1h}}}, running, {}},
      {"says so after its exit", exited, event::ExecFailed{}, kOpen, exited, {}},
      {"exit", running, event::Exit{}, kOpen, ended, {measure, spool, save, free_cpus}},
      {"delivered", ended, event::Delivered{true}, kOpen, ended, {save}},
      {"exit twice", ended, event::Exit{}, kOpen, ended, {free_cpus}},
      {"started too late", ended, event::Start{}, kOpen, ended, {}, Outcome::out_of_turn},
  };
  for (const auto& move : moves) {
    SCOPED_TRACE(move.name);
    const Step result = step(runIn(move.from), move.event, move.facts);
    EXPECT_EQ(nameOf(result.run.phase), nameOf(move.to));
    EXPECT_EQ(result.effects, move.effects);
    EXPECT_EQ(result.outcome, move.outcome);
  }
}

TEST(Lifecycle, AJobPausedAtTheGateStartsOnlyWhenResumed) {
  const Facts paused = with(&Facts::paused);
  const Step opened =
      step(step(runIn(Phase::waiting), event::Pause{}, closed(paused)).run, event::Check{}, paused);
  EXPECT_THAT(opened.effects, IsEmpty());
  EXPECT_EQ(step(opened.run, event::Resume{}, kOpen).effects.back(), Effect::release);
}

TEST(Lifecycle, AFrozenJobIsThawedToDieOrOnceNoWindowIsLeft) {
  const runslot::Run frozen = step(runIn(Phase::running), event::Freeze{"window"}, closed()).run;
  EXPECT_THAT(step(frozen, event::Killed{}, closed()).effects,
              ElementsAre(Effect::kill, Effect::thaw, Effect::save));
  EXPECT_THAT(step(frozen, event::Check{}, closed()).effects, IsEmpty());
  EXPECT_THAT(step(frozen, event::Check{}, kOpen).effects, ElementsAre(Effect::thaw, Effect::save));
}

TEST(Lifecycle, AJobThatWantsTheNodeWaitsForItsOwnWindow) {
  runslot::Run run = runIn(Phase::created);
  run.wants_node.emplace();
  const Step started = step(run, event::Start{}, kOpen);
  EXPECT_THAT(started.effects, ElementsAre(Effect::save, Effect::request_window));
  EXPECT_EQ(step(started.run, event::Join{"window"}, closed()).run.phase, Phase::starting);
}

TEST(Lifecycle, AJobThatCanWatchTheNodeDiesWithItsWindow) {
  runslot::Run run = runIn(Phase::created);
  run.perf = PerfMode::node;
  run.window = "window";
  for (const Event& event : {Event(event::Start{}), Event(event::Check{})}) {
    EXPECT_THAT(step(run, event, kOpen).effects, testing::Contains(Effect::kill));
    EXPECT_THAT(step(run, event, closed()).effects, testing::Not(testing::Contains(Effect::kill)));
  }
}

TEST(Lifecycle, AJobThatHasRunNeverCountsAsFailed) {
  const runslot::Run again = step(runIn(Phase::exited), event::Restarted{}, kOpen).run;
  EXPECT_TRUE(step(again, event::ExecFailed{}, kOpen).run.start);
  EXPECT_TRUE(step(again, event::Exited{{.executed = false}}, kOpen).run.start);
  EXPECT_FALSE(step(runIn(Phase::running), event::ExecFailed{}, kOpen).run.start);
}

TEST(Lifecycle, AWindowThawsNothingThatTheNextHasFrozen) {
  const runslot::Run frozen = step(runIn(Phase::running), event::Freeze{"window"}, closed()).run;
  EXPECT_THAT(step(frozen, event::WindowEnds{"earlier"}, closed()).effects, IsEmpty());
  EXPECT_THAT(step(frozen, event::WindowEnds{"window"}, closed()).effects,
              ElementsAre(Effect::thaw, Effect::save));
}

TEST(RunFile, KeepsEachPhaseAndIsReadOnlyInItsOwnFormat) {
  for (const Phase phase : {Phase::admitted, Phase::created, Phase::waiting, Phase::starting,
                            Phase::running, Phase::exited, Phase::ended}) {
    Json stored = storedForm(runIn(phase));
    EXPECT_EQ(runslot::runIn(stored).value().phase, phase);
    stored.erase("format");
    EXPECT_FALSE(runslot::runIn(stored));
  }
}

}  // namespace
}  // namespace runslot
