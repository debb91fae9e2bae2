#include "core/condor/apel.h"

#include "core/condor/ads.h"
#include "core/usage/figure.h"

namespace runslot {

Computed apelScales(const ApelSettings& settings, std::string_view client_config) {
  Strings choices;
  for (auto line : split(client_config, '\n')) {
    // Such as "manual_spec1 = ce.example.org:9619/ce.example.org-condor,HEPSPEC,10.0".
    const std::size_t end = line.find_first_of("=:");
    if (!trim(line).starts_with("manual_spec") || end == std::string_view::npos) continue;
    const auto parts = split(line.substr(end + 1), ',');
    if (parts.size() < 3 || trim(parts[0]) != settings.ce_id || settings.spec_attribute.empty())
      continue;
    if (const auto average = parseNumber<double>(trim(parts[2])); average > 0.0)
      choices.push_back(
          fmt::format("({}.'{}' / {:#})", settings.spec_attribute, trim(parts[1]), *average));
  }
  const auto expression = [](const std::string& text) {
    return fmt::format("({})", text.empty() ? "undefined" : text);
  };
  return {{JobAttribute::apel_spec_scale, expression(fmt::to_string(fmt::join(choices, " ?: ")))},
          {JobAttribute::apel_node_scale, expression(settings.scaling_attribute)},
          {JobAttribute::apel_default_scale, expression(settings.scale_default)}};
}

ApelScale apelScaleOf(const JobAd& ad) {
  constexpr double least = 1e-3;
  constexpr double most = 1e4;
  bool passed_over = false;
  for (const auto choice : {JobAttribute::apel_spec_scale, JobAttribute::apel_node_scale}) {
    if (const Figure factor = ad.number(choice); factor >= least && factor <= most)
      return {factor, passed_over};
    passed_over = passed_over || ad.isDefined(choice);
  }
  return {ad.number(JobAttribute::apel_default_scale), passed_over};
}

std::string apelLine(const JobAd& ad, const std::vector<JobAd>& epochs, double scale) {
  const std::vector<ListedRecord> runs = runsOfJob(ad, epochs, {});
  double seconds = 0;
  double system = 0;
  for (const Record& run : runs) {
    seconds += run.cpu.seconds.value_or(0);
    system += run.cpu.system_seconds.value_or(0);
  }
  // The parser takes whole numbers, and adds these two.
  const auto in_kernel = std::llround(std::min(system, seconds));
  const auto whole = [&](JobAttribute name) { return std::llround(ad.number(name).value_or(0)); };
  const auto name = [](const Record::Text& given) {
    std::string text = printable(given.value_or(""));
    std::replace(text.begin(), text.end(), '|', '_');
    return text;
  };
  // A node may grant fewer CPUs than the slot has, but the job has held the whole slot.
  const Figure cpus = std::max({runs[0].grant.cpus, ad.number(JobAttribute::cpus),
                                ad.number(JobAttribute::requested_cpus), Figure(1)});
  return fmt::format("{}|{}|{}|{}|{}|{}|{}|{}|{}|{}|{:#}|\n", name(runs[0].job.global_id),
                     name(runs[0].job.owner), whole(JobAttribute::wall),
                     std::llround(seconds) - in_kernel, in_kernel,
                     whole(JobAttribute::first_started), whole(JobAttribute::status_since),
                     whole(JobAttribute::resident_kib), whole(JobAttribute::image_kib),
                     std::llround(*cpus), scale);
}

}  // namespace runslot
