#pragma once

#include "core/model/record.h"

namespace runslot {

// As much of a run as totals need. It comes from the ledger's columns, so it is quick to read.
struct Summary {
  // Has the run's key, and the fields that the table of fields marks as summarized or summed.
  Record record;
  std::string ended;   // RFC 3339; the time of the record, if the end was not seen
  Record::Text group;  // the run's name under the grouping that was asked for
  Record::Figure gpus, gpu_busy_seconds, joules;
  bool measured_by_condor = false;
  bool parallel = false;  // so that its CPU time may lack some ranks
  // For an HTCondor job, the fields that the query names in its `details`, from the stored JSON.
  std::optional<Record> details;
};

}  // namespace runslot
