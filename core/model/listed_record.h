#pragma once

#include "core/model/record.h"

namespace runslot {

enum class MeasuredBy { runslot, htcondor };
constexpr auto namesOf(MeasuredBy /*tag*/) { return nameList("runslot", "htcondor"); }

enum class QueueState { idle, running, removed, completed, held, suspended };
constexpr auto namesOf(QueueState /*tag*/) {
  return nameList("idle", "running", "removed", "completed", "held", "suspended");
}

// What a job's ad tells beyond the record.
struct AdFacts {
  MeasuredBy measured_by{};
  bool has_nodes_record = false;  // if false, the fields that only a node knows have their defaults
  bool parallel = false;
  Record::Count starts;
  std::optional<QueueState> state;
  Record::Text hold_reason;  // if this run ended in a hold
};

// A record as a ledger or a job's ad gives it. Code reads its members, and users get its JSON,
// which has just the fields of the release that wrote it.
class ListedRecord : public Record {
 public:
  explicit ListedRecord(Record record);
  ListedRecord(Record record, const AdFacts& ad);
  // A field that is missing, null or of another type has its default.
  [[nodiscard]] static ListedRecord stored(Json json);

  [[nodiscard]] const Json& json() const { return json_; }
  // Nothing for a record from a node's ledger.
  [[nodiscard]] const std::optional<AdFacts>& ad() const { return ad_; }
  [[nodiscard]] bool isNodesRecord() const { return !ad_ || ad_->has_nodes_record; }
  [[nodiscard]] bool isMeasuredByCondor() const {
    return ad_ && ad_->measured_by == MeasuredBy::htcondor;
  }
  [[nodiscard]] bool isHeld() const { return ad_ && ad_->hold_reason; }
  // Whether the record has a verdict on memory, which those of release 0.1.0 lack.
  [[nodiscard]] bool judgesMemory() const;

 private:
  ListedRecord() = default;

  Json json_;
  std::optional<AdFacts> ad_;
};
void to_json(Json& out, const ListedRecord& from);

}  // namespace runslot
