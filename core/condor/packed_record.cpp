#include "core/condor/packed_record.h"

#include <ctime>

#include "core/condor/classad.h"
#include "core/model/fields.h"
#include "core/usage/figure.h"

namespace runslot {
namespace {

constexpr std::size_t kMostPackedSteps = 60;

void coarsen(Record::Steps& timeline) {
  std::vector<double>& cores = timeline.cores;
  while (cores.size() > kMostPackedSteps) {
    if (cores.size() % 2 != 0) cores.push_back(cores.back());
    for (std::size_t step = 0; step < cores.size() / 2; ++step)
      cores[step] = *rounded((cores[2 * step] + cores[2 * step + 1]) / 2, 100);
    cores.resize(cores.size() / 2);
    timeline.step_seconds *= 2;
  }
}

bool hasPlausibleFigures(const Json& value) {
  if (value.is_number()) return isPlausible(value);
  return !value.is_structured() || std::all_of(value.begin(), value.end(), hasPlausibleFigures);
}

bool isTime(const Record::Text& time) {
  std::tm parts{};
  return !time || (time->size() == rfc3339({}).size() &&
                   ::strptime(time->c_str(), "%FT%T.", &parts) == &(*time)[20]);
}

}  // namespace

std::string packRecord(Record record, bool with_energy) {
  if (record.timeline) coarsen(*record.timeline);
  Json json = record;
  const auto leaveOut = [&](std::string_view path) { json.erase(std::string(path)); };
  leaveOut(RUNSLOT_PATH(job));
  leaveOut(RUNSLOT_PATH(host));
  leaveOut(RUNSLOT_PATH(counters));  // they can be any number, and some hundred bytes
  if (!with_energy) {
    leaveOut(RUNSLOT_PATH(energy));
    const std::string_view joules = RUNSLOT_PATH(gpus[0].joules);
    for (Json& gpu : placeAt(json, RUNSLOT_PATH(gpus)))
      gpu.erase(std::string(joules.substr(joules.find('.') + 1)));
  }
  if (record.gpus.empty()) leaveOut(RUNSLOT_PATH(gpus));
  dropNulls(json);
  std::string text;
  for (const char c : json.dump(-1, ' ', true, Json::error_handler_t::replace)) {
    if (std::string_view("%'\\$\x7f").find(c) != std::string_view::npos) {
      text += fmt::format("%{:02X}", static_cast<int>(c));
    } else {
      text += c == '"' ? '\'' : c;
    }
  }
  return text;
}

std::optional<Record> unpackRecord(std::string_view text) {
  // Our records nest three deep, and have about fifteen brackets, plus two for each GPU.
  if (std::count_if(text.begin(), text.end(), [](char c) { return c == '{' || c == '['; }) > 160)
    return std::nullopt;
  std::string json;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto code =
        text[at] == '%' ? parseNumber<char>(text.substr(at + 1, 2), 16) : std::nullopt;
    json += code.value_or(text[at] == '\'' ? '"' : text[at]);
    if (code) at += 2;
  }
  const Json parsed = Json::parse(json, nullptr, false);
  if (!hasPlausibleFigures(parsed)) return std::nullopt;
  try {
    Record record = parsed;
    if (isTime(record.recorded) && isTime(record.started) && isTime(record.ended)) return record;
  } catch (const Json::exception&) {  // a field of the wrong type
  }
  return std::nullopt;
}

}  // namespace runslot
