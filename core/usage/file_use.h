#pragma once

#include "core/kernel/process_files.h"

namespace runslot {

// What a job's processes take from the page cache, in bytes. Its cgroup cannot tell that, since a
// page is charged to whoever read it first, and stays there whether or not it is used again.
struct FileUse {
  std::uint64_t mapped = 0;
  std::uint64_t read_from_memory = 0;  // so far, with what the children that they reaped have read
  std::uint64_t reread_files = 0;      // the size of the open files that they read over and over
};

[[nodiscard]] FileUse fileUseOf(const std::vector<ProcessFiles>& processes);

// Whether it has read enough for its open files to matter.
[[nodiscard]] bool readsMuch(const ProcessFiles& process);

}  // namespace runslot
