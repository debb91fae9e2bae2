#include "core/kinds/plain/rank_reporter.h"

#include <sys/socket.h>

namespace runslot {

RankReporter::RankReporter(const Rank& rank, const Sandbox& sandbox) : rank_(rank) {
  if (const auto proxy = chirpProxyIn(sandbox.readChirpConfig())) {
    proxy_ = sandbox.connect(proxy->is_ipv6, proxy->port);
    send(proxy->greeting);
  }
}

void RankReporter::report(const Record::Cpu& cpu) {
  next_ = uptime() + untilNextReport(rank_, uptime() - began_);
  if (proxy_ && cpu.seconds) send(rankRequest(rank_, cpu, now().since_epoch));
}

void RankReporter::send(const std::string& request) const {
  std::array<char, 256> earlier_answers{};
  ::recv(proxy_.get(), earlier_answers.data(), earlier_answers.size(), MSG_DONTWAIT);
  ::send(proxy_.get(), request.data(), request.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

}  // namespace runslot
