#pragma once

#include "core/model/record.h"

// A record as the text of one ClassAd string, which is how it travels to its job's schedd.
namespace runslot {

// Leaves out what the job's ad says anyway, and makes the timeline coarser. The text has no
// character that means anything to HTCondor.
[[nodiscard]] std::string packRecord(Record record, bool with_energy = true);

// Gives nullopt for text that packRecord() cannot have made, since a job's owner can edit its ad.
[[nodiscard]] std::optional<Record> unpackRecord(std::string_view text);

}  // namespace runslot
