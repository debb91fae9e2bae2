#pragma once

#include "core/kernel/cgroups.h"

namespace runslot {

// What a job's processes take from the page cache, in bytes. Its cgroup cannot tell that, since a
// page is charged to whoever read it first, and stays there whether or not it is used again.
struct FileUse {
  std::uint64_t mapped = 0;
  std::uint64_t read_from_memory = 0;  // so far, with what the children that they reaped have read
  std::uint64_t reread_files = 0;      // the size of the open files that they read over and over
  std::size_t processes = 0;
};

// Nothing if the job has too many processes. A process that is stuck in an exec blocks the caller.
[[nodiscard]] std::optional<FileUse> readFileUse(const Cgroup& cgroup);

}  // namespace runslot
