#pragma once

#include <map>

#include "core/condor/machines.h"
#include "reports/fit/fit_ad.h"

// The expressions that give a job less memory for its first run, and its owner's request for any
// later one. HTCondor evaluates them by itself. docs/fit.md explains them.
namespace runslot {

// New values for attributes, as ClassAd expressions.
using AdEdit = std::map<FitAttribute, std::string>;

// An attribute as the job's owner wrote it, whether or not `fit` has changed it since.
[[nodiscard]] std::string_view ownText(const FitAd& ad, FitAttribute attribute);
// The value of the owner's request, in MiB.
[[nodiscard]] std::optional<double> askedMib(const FitAd& ad);

// Whether the job has its first run before it, so that it may be edited; and that as a constraint.
[[nodiscard]] bool awaitsFirstRun(const FitAd& ad);
[[nodiscard]] std::string awaitingFirstRun();

// Whether it has any of our expressions, and whether it has all that a smaller request needs.
[[nodiscard]] bool hasTracesOfFit(const FitAd& ad);
[[nodiscard]] bool isFitted(const FitAd& ad);

// Why the job must be left alone, as the end of a sentence about several such jobs.
[[nodiscard]] std::optional<std::string> objectionTo(const FitAd& ad);
// The same for all jobs of a schedd, by one "NAME = expression" of its SYSTEM_PERIODIC_ settings.
[[nodiscard]] std::optional<std::string> objectionOfSchedd(std::string_view setting);

// For how long a fitted Docker job keeps its slot after it has been killed for memory.
[[nodiscard]] double stuckSeconds(const Machines& machines, bool nodes_have_runslot);

// `from` is for an edit of a whole factory, which also reaches the jobs that started before then.
[[nodiscard]] AdEdit fitting(const FitAd& ad, double size_mib, const std::string& note,
                             std::optional<double> from = {});
// For jobs that are fitted already.
[[nodiscard]] AdEdit resizing(double size_mib, const std::string& note);
// Later jobs of a factory get their owner's request. Those that have started keep their way back.
[[nodiscard]] AdEdit closing(const FitAd& ad);
[[nodiscard]] AdEdit restoring(const FitAd& ad);

// The lines of a submit file that do the same for a new cluster.
[[nodiscard]] Strings wayBackLines(double size_mib, double later_mib);

}  // namespace runslot
