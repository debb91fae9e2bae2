#include "cli/text/node_map.h"

#include <algorithm>

#include "reports/text/table.h"

namespace runslot {
namespace {

struct Cell {
  char mark = '.';
  std::string style = "2";
};

std::vector<Cell> cellsOf(const NodeState& state, const Site& site) {
  std::vector<Cell> cells(CpuSet::kLimit);
  const auto fill = [&](const CpuSet& cpus, const Cell& cell) {
    for (const int cpu : cpus.toVector()) cells[static_cast<std::size_t>(cpu)] = cell;
  };
  CpuSet borrowed;
  for (const Grant& grant : state.grants) {
    if (!grant.observed) borrowed |= grant.cpus - grant.own;
  }
  fill(site.grantable() - state.unowned, {'_'});
  fill(borrowed, {'+', ""});
  fill(site.reserved, {'#'});
  fill(site.isolated, {'!'});
  for (std::size_t index = 0; index < state.grants.size(); ++index) {
    const CpuSet& own = state.grants[index].own;
    const std::string style = fmt::format("{}{}", 31 + index % 6, index / 6 % 2 == 0 ? "" : ";1");
    fill(own, {markOf(index), style});
    fill(own & borrowed, {static_cast<char>(markOf(index) | 0x20), style});
  }
  return cells;
}

// Fills lines with words, whose width is given since they may be coloured.
class Flow {
 public:
  Flow(const std::string& lead, std::size_t columns)
      : text_(lead), indent_(lead.size()), used_(indent_), columns_(columns) {}

  void add(std::string_view word, std::size_t width, std::string_view gap) {
    if (used_ > indent_ && used_ + gap.size() + width > columns_) {
      text_ += '\n' + std::string(indent_, ' ');
      used_ = indent_;
    }
    if (used_ == indent_) gap = "";
    text_ += fmt::format("{}{}", gap, word);
    used_ += gap.size() + width;
  }
  [[nodiscard]] std::string toString() const { return text_ + '\n'; }

 private:
  std::string text_;
  std::size_t indent_;
  std::size_t used_;
  std::size_t columns_;
};

std::string legendFor(const std::vector<Cell>& cells, const CpuSet& cpus, std::size_t columns) {
  const std::vector<int> all = cpus.toVector();
  Flow legend("  ", columns);
  using Entry = std::tuple<char, char, std::string_view>;
  for (const Entry& entry : {Entry{'A', 'Z', "A owned"},
                             {'a', 'z', "a owned, but shared"},
                             {'+', '+', "+ free, borrowed"},
                             {'.', '.', ". free"},
                             {'_', '_', "_ idle beside its core's owner"},
                             {'#', '#', "# reserved"},
                             {'!', '!', "! isolated"}}) {
    const auto drawn = [&](int cpu) {
      const char mark = cells[static_cast<std::size_t>(cpu)].mark;
      return mark >= std::get<0>(entry) && mark <= std::get<1>(entry);
    };
    if (std::any_of(all.begin(), all.end(), drawn))
      legend.add(std::get<2>(entry), std::get<2>(entry).size(), "   ");
  }
  return legend.toString();
}

// "  GPU 0 at 0000:3b:00.0: job A; job B, from afar"
std::string gpuLine(const Gpu& gpu, const NodeState& state, const Site& site) {
  Strings users;
  for (std::size_t index = 0; index < state.grants.size(); ++index) {
    const Grant& grant = state.grants[index];
    if (!hasGpu(grant, gpu)) continue;
    CpuSet near;
    for (const Gpu& each : site.gpus) {
      if (hasGpu(grant, each)) near |= each.cpus;
    }
    const bool far = !gpu.cpus.empty() && !grant.own.within(near);
    users.push_back(grant.own.empty()
                        ? "a job that shares CPUs"
                        : fmt::format("job {}{}", markOf(index), far ? ", from afar" : ""));
  }
  if (users.empty()) users.emplace_back("idle");
  return fmt::format("  {} at {}: {}\n", gpu.name, gpu.address, fmt::join(users, "; "));
}

}  // namespace

char markOf(std::size_t grant) { return static_cast<char>('A' + grant % 26); }

std::string drawNode(const NodeState& state, const Site& site, const Screen& screen) {
  const std::vector<Cell> cells = cellsOf(state, site);
  const auto labelOf = [](const CacheDomain& cache) {
    return shortened(cache.cpus.toString(), 19);
  };
  std::size_t label_width = 0;
  for (const NumaNode& node : site.topology.nodes) {
    for (const CacheDomain& cache : node.caches)
      label_width = std::max(label_width, labelOf(cache).size());
  }
  std::string text;
  for (const NumaNode& node : site.topology.nodes) {
    text += screen.painted(fmt::format("NUMA node {}", node.id), "1") + '\n';
    for (const CacheDomain& cache : node.caches) {
      Flow row(fmt::format("  L3 {:{}}  ", labelOf(cache), label_width), screen.columns);
      for (const Core& core : cache.cores) {
        std::string threads;
        for (const int cpu : core) {
          const Cell& cell = cells[static_cast<std::size_t>(cpu)];
          threads += screen.painted({&cell.mark, 1}, cell.style);
        }
        row.add(threads, core.size(), " ");
      }
      text += row.toString();
    }
    for (const Gpu& gpu : site.gpus) {
      if (gpu.cpus.intersects(node.cpus)) text += gpuLine(gpu, state, site);
    }
  }
  std::string apart;
  for (const Gpu& gpu : site.gpus) {
    if (!gpu.cpus.intersects(site.topology.cpus)) apart += gpuLine(gpu, state, site);
  }
  if (!apart.empty()) text += screen.painted("Near none of these CPUs", "1") + '\n' + apart;
  return text + legendFor(cells, site.topology.cpus, screen.columns);
}

}  // namespace runslot
