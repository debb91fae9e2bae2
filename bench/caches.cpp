// Two jobs whose speed depends on caches. Each runs for ever.
//
//   table   follows a random chain through 8 MiB for 14 ms of each 20, and writes a byte for each
//           100,000 steps
//   stream  copies 256 MiB to and fro
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <numeric>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

struct alignas(64) CacheLine {
  std::size_t next = 0;
};

void walkTable() {
  std::vector<CacheLine> table((8 << 20) / sizeof(CacheLine));
  std::vector<std::size_t> order(table.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937(1));
  for (std::size_t index = 0; index < order.size(); ++index)
    table[order[index]].next = order[(index + 1) % order.size()];
  for (std::size_t at = 0, steps = 0;; std::this_thread::sleep_for(6ms)) {
    for (const auto end = Clock::now() + 14ms; Clock::now() < end;) {
      for (int step = 0; step < 1000; ++step) at = table[at].next;
      if (++steps % 100 == 0 && ::write(1, &table[at], 1) < 0) return;
    }
  }
}

void stream() {
  std::array<std::vector<char>, 2> blocks;
  blocks.fill(std::vector<char>(256 << 20, 1));
  for (; blocks[0].back() == 1; std::swap(blocks[0], blocks[1]))
    std::memcpy(blocks[1].data(), blocks[0].data(), blocks[0].size());
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view job = argc == 2 ? argv[1] : "";
  if (job == "table") walkTable();
  if (job == "stream") stream();
  return 2;
}
