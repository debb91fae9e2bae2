#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace runslot {

class CpuSet {
 public:
  // The largest NR_CPUS that Linux can be built with.
  static constexpr int kLimit = 8192;

  CpuSet() = default;
  CpuSet(std::initializer_list<int> cpus);

  // The kernel's list format, in any order and with repeats: "1,0,1", "0-3, 8", "".
  [[nodiscard]] static std::optional<CpuSet> tryParse(std::string_view list);
  // `what` names the list in the error.
  [[nodiscard]] static CpuSet parse(std::string_view list, std::string_view what = "the CPU list");

  [[nodiscard]] std::string toString() const;
  [[nodiscard]] std::vector<int> toVector() const;
  // Bit n of byte k is CPU 8k+n, as systemd's AllowedCPUs wants it.
  [[nodiscard]] std::vector<std::uint8_t> toBytes() const;

  void add(int cpu) { addRange(cpu, cpu); }
  void addRange(int first, int last);
  void clear() { words_.clear(); }

  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] int size() const;
  [[nodiscard]] bool contains(int cpu) const {
    const auto word = static_cast<std::size_t>(cpu) / 64;
    return word < words_.size() && (words_[word] >> (cpu % 64) & 1) != 0;
  }
  [[nodiscard]] bool intersects(const CpuSet& other) const;
  [[nodiscard]] bool within(const CpuSet& other) const;

  CpuSet& operator|=(const CpuSet& other);
  CpuSet& operator&=(const CpuSet& other);
  CpuSet& operator-=(const CpuSet& other);
  friend CpuSet operator|(CpuSet left, const CpuSet& right) { return std::move(left |= right); }
  friend CpuSet operator&(CpuSet left, const CpuSet& right) { return std::move(left &= right); }
  friend CpuSet operator-(CpuSet left, const CpuSet& right) { return std::move(left -= right); }
  bool operator==(const CpuSet&) const = default;

 private:
  void dropEmptyTail();

  std::vector<std::uint64_t> words_;  // the last is never zero
};

}  // namespace runslot
