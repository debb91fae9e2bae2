#pragma once

#include "cli/text/output.h"

namespace runslot {

// Prints a ClusterSummary's object, to which its "cluster" and its "source" have been added.
void printCluster(const Json& summary, const Screen& screen);

}  // namespace runslot
