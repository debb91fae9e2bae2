#pragma once

#include "core/ledger/history.h"

namespace runslot {

// Copies of many nodes' ledgers, read as one. Nothing is written to them or beside them. A run that
// is in several counts once.
class LedgerCopies {
 public:
  explicit LedgerCopies(const Strings& files);

  // Each copy's own answer to the query, one after the other, and without cursors.
  void forEachOfEach(const Query& query, const History::Visit& visit);
  void summarize(const Query& query, GroupBy group,
                 const std::function<void(const Summary&)>& visit);

  // What could not be read, each with its remedy. Ask for it last.
  [[nodiscard]] Strings gaps() const;
  [[nodiscard]] std::size_t size() const { return copies_.size(); }

 private:
  struct Copy {
    Path file;
    std::string stamp;  // changes when the file does
    History history;
  };

  // False, with the cause among the gaps, if reading the file fails.
  bool tryReading(const Path& file, const std::function<void()>& read);

  std::vector<Copy> copies_;
  std::map<Path, std::string> gaps_;
};

}  // namespace runslot
