#pragma once

#include "core/model/listed_record.h"
#include "reports/text/screen.h"

namespace runslot {

// A record for people: its figures, a chart, and what they mean.
[[nodiscard]] std::string describeRun(const ListedRecord& listed, const Screen& screen);

}  // namespace runslot
