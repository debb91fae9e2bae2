#include "core/store/trace.h"

#include "core/base/log.h"

namespace runslot {
namespace {

// Traces must never take the room that the next jobs need in state_dir.
constexpr std::uint64_t kRoomLeftByTraces = 1024 * kRoomForOneJob;

}  // namespace

Trace::Trace(Path file, int flags)
    : file_(std::move(file)),
      fd_(::open(file_.c_str(), O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC | flags, 0600)) {}

Trace Trace::begin(const StateDir& dir, std::string_view name) {
  return {dir.traceFile(name), O_CREAT};
}

Trace Trace::resume(const StateDir& dir, std::string_view name) { return {dir.traceFile(name), 0}; }

void Trace::write(const Json& line) {
  const auto append = [&] {
    requireSpace(file_, kRoomLeftByTraces);
    writeAll(fd_.get(), dump(line) + '\n', file_);
  };
  if (fd_ && !attempt("write a trace", append)) fd_ = {};
}

}  // namespace runslot
