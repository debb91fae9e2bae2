#include "core/model/listed_record.h"

#include "core/model/fields.h"

namespace runslot {

ListedRecord::ListedRecord(Record record) : Record(std::move(record)) {
  to_json(json_, static_cast<const Record&>(*this));
}

ListedRecord::ListedRecord(Record record, const AdFacts& ad) : ListedRecord(std::move(record)) {
  ad_ = ad;
  for (const Field& field : recordFields()) {
    if (field.only_node_knows && !ad.has_nodes_record) placeAt(json_, field.path) = nullptr;
  }
  if (host.empty()) placeAt(json_, RUNSLOT_PATH(host)) = nullptr;
  placeAt(json_, kMeasuredByPath) = ad.measured_by;
  placeAt(json_, kParallelPath) = ad.parallel;
  placeAt(json_, kStartsPath) = ad.starts;
  placeAt(json_, kQueueStatePath) = ad.state;
  placeAt(json_, kHoldReasonPath) = ad.hold_reason;
}

ListedRecord ListedRecord::stored(Json json) {
  ListedRecord record;
  for (const Field& field : recordFields()) field.setIfValid(record, valueAt(json, field.path));
  if (const Json& measured_by = valueAt(json, kMeasuredByPath); !measured_by.is_null()) {
    AdFacts& ad = record.ad_.emplace();
    measured_by.get_to(ad.measured_by);
    ad.has_nodes_record = !valueAt(json, RUNSLOT_PATH(run)).is_null();
    ad.parallel = valueAt(json, kParallelPath) == true;
    valueAt(json, kStartsPath).get_to(ad.starts);
    valueAt(json, kQueueStatePath).get_to(ad.state);
    valueAt(json, kHoldReasonPath).get_to(ad.hold_reason);
  }
  record.json_ = std::move(json);
  return record;
}

bool ListedRecord::judgesMemory() const {
  return findAt(json_, RUNSLOT_PATH(memory.verdict)) != nullptr;
}

void to_json(Json& out, const ListedRecord& from) { out = from.json(); }

}  // namespace runslot
