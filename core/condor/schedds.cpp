#include "core/condor/schedds.h"

#include "core/base/files.h"
#include "core/base/subprocess.h"
#include "core/condor/ads.h"

namespace runslot {
namespace {

constexpr std::size_t kLargestCluster = 10'000'000;
constexpr std::size_t kLongestSaid = 200;

Path toolForPool(const std::string& name) {
  if (const auto tool = findProgram(name)) return *tool;
  throw Error(fmt::format("this needs HTCondor, and this host has no {}", name),
              "run it on a submit host, or read copies of the nodes' ledgers with --ledger");
}

Strings withWords(Strings argv, const Strings& more) {
  argv.insert(argv.end(), more.begin(), more.end());
  return argv;
}

Strings queueCommand(const std::string& schedd, const Strings& words) {
  return withWords({"condor_q", "-allusers", "-name", schedd}, words);
}

// It takes HTCondor longer to evaluate the attributes.
enum class Values { as_written, evaluated };

// The flags for a line for each attribute, and an empty one after each ad. Only evaluated ads can
// have computed ones.
Strings formatFor(Values values, const Computed& computed = {}) {
  constexpr auto names = namesOf(JobAttribute{});
  if (values == Values::as_written)
    return {"-long", "-attributes", fmt::to_string(fmt::join(names, ","))};
  Strings words;
  for (const std::string_view name : names) {
    const auto expression = computed.find(fromName<JobAttribute>(name).value());
    words.insert(words.end(),
                 {"-format", fmt::format("{} = %V\n", name),
                  expression != computed.end() ? expression->second : std::string(name)});
  }
  return withWords(words, {"-format", "%V\n\n", "true"});
}

}  // namespace

bool isJobId(std::string_view text) {
  const bool has_proc = text.find('.') != std::string_view::npos;
  return parseNumber<unsigned>(takeUntil(text, '.')) && (!has_proc || parseNumber<unsigned>(text));
}

std::optional<ClusterName> parseClusterName(const std::string& text) {
  const std::size_t mark = text.find('#');
  const auto number = parseNumber<unsigned>(text.substr(mark + 1));
  if (!number) return std::nullopt;
  if (mark == std::string::npos) return ClusterName{.number = *number};
  return ClusterName{text.substr(0, mark), *number};
}

std::string constraintOf(const Query& query) {
  // Jobs of the scheduler, grid and local universes take no slot.
  std::string constraint =
      "(JobCurrentStartDate =!= undefined || NumShadowStarts > 0) && "
      "JobUniverse =!= 7 && JobUniverse =!= 9 && JobUniverse =!= 12";
  if (query.owner && isPlainWord(*query.owner))
    constraint += fmt::format(" && Owner =?= {}", adLiteral(*query.owner));
  if (query.job && isJobId(*query.job)) {
    std::string_view id = *query.job;
    constraint += fmt::format(" && ClusterId =?= {}", *parseNumber<unsigned>(takeUntil(id, '.')));
  }
  return constraint;
}

Schedds::Schedds(const std::optional<std::string>& only, Nanos patience) : patience_(patience) {
  std::ignore = toolForPool("condor_history");
  findLocal();
  if (only) {
    names_ = {*only};
    return;
  }
  const bool listed = call("the collector", {"condor_status", "-schedd", "-af", "Name"},
                           [&](std::string_view name) { names_.emplace_back(name); });
  if (!local_.empty()) names_.push_back(local_);
  std::sort(names_.begin(), names_.end());
  names_.erase(std::unique(names_.begin(), names_.end()), names_.end());
  if (listed && names_.empty())
    throw Error("the collector knows no schedd", "name one with --schedd");
}

void Schedds::findLocal() {
  Strings files;
  const Captured done =
      captureLines({toolForPool("condor_config_val"), "HISTORY", "SCHEDD_DAEMON_AD_FILE"},
                   patience_, [&](std::string_view file) { files.emplace_back(file); });
  const auto readable = [](const std::string& file) { return ::access(file.c_str(), R_OK) == 0; };
  if (done.code == 0 && files.size() == 2 && std::all_of(files.begin(), files.end(), readable)) {
    local_ = adValue(readIfPresent(files[1]).value_or(""), "Name");
    local_history_ = files[0];
  }
}

bool Schedds::call(const std::string& whom, Strings argv, const TakeLine& take) {
  const std::string tool = argv[0];
  argv[0] = toolForPool(tool);
  try {
    const Captured done = captureLines(argv, patience_, take);
    if (done.code == 0) return true;
    const auto said = split(done.err, '\n');
    gaps_.push_back(fmt::format("{} does not answer {}: {}; check that it runs, and lets you read",
                                whom, tool, said.empty() ? "it gives no reason" : trim(said[0])));
  } catch (const Timeout&) {
    gaps_.push_back(
        fmt::format("{} did not answer {} within {:g} s; check it, or give a longer --timeout",
                    whom, tool, toSeconds(patience_)));
  }
  return false;
}

Machines Schedds::machines() {
  Machines machines;
  const bool answered = call("the collector", withWords({"condor_status"}, Machines::query()),
                             [&](std::string_view line) { machines.takeLine(line); });
  return answered ? machines : Machines();
}

bool Schedds::askQueue(const std::string& schedd, const Strings& words, const TakeLine& take) {
  return call("the schedd " + schedd, queueCommand(schedd, words), take);
}

bool Schedds::askHistory(const std::string& schedd, const Strings& words, const TakeLine& take) {
  return call("the schedd " + schedd, withWords(historyCommand(schedd), words), take);
}

bool Schedds::askConfig(const std::string& schedd, const Strings& words, const TakeLine& take) {
  return call("the schedd " + schedd,
              withWords({"condor_config_val", "-name", schedd, "-schedd"}, words), take);
}

std::optional<std::string> Schedds::edit(const std::string& schedd, const Strings& words) {
  try {
    const Captured done =
        captureLines(withWords({toolForPool("condor_qedit"), "-name", schedd}, words), patience_,
                     [](std::string_view) {});
    if (done.code == 0) return std::nullopt;
    if (done.err.empty()) return "condor_qedit gives no reason";
    return printable(
        trim(done.err.substr(0, std::min(done.err.find_first_of(":\n"), kLongestSaid))));
  } catch (const std::exception& error) {  // such as an owner's expression too long for exec
    return error.what();
  }
}

void Schedds::readRecords(const std::string& schedd, const Strings& argv,
                          const std::function<void(const ListedRecord&)>& visit) {
  const Nanos time = now().since_epoch;
  readAds(schedd, argv, [&](const JobAd& ad) { visit(recordOfAd(ad, time)); });
}

Schedds::Reading Schedds::readOnce(const std::string& schedd, const Strings& argv,
                                   const std::function<void(JobAd)>& visit) {
  Reading reading;
  JobAd ad;
  reading.answered = call(fmt::format("the schedd {}", schedd), argv, [&](std::string_view line) {
    reading.damaged = reading.damaged || trim(line).starts_with("*** Warning");
    if (!line.empty()) return ad.takeLine(line);
    if (!ad.empty()) visit(std::exchange(ad, {}));
  });
  return reading;
}

void Schedds::noteDamage(const std::string& schedd) {
  gaps_.push_back(fmt::format(
      "the history of the schedd {} has damaged ads; `condor_history` shows where", schedd));
}

void Schedds::readAds(const std::string& schedd, const Strings& argv,
                      const std::function<void(JobAd)>& visit, const Computed& computed) {
  // The sums over a parallel job's ranks are expressions, so such jobs get a reading of their own.
  const Values values = computed.empty() ? Values::as_written : Values::evaluated;
  bool has_parallel = false;
  const Reading first =
      readOnce(schedd, withWords(argv, formatFor(values, computed)), [&](JobAd ad) {
        if (values == Values::evaluated || !isParallel(ad)) return visit(std::move(ad));
        has_parallel = true;
      });
  Reading second;
  if (first.answered && has_parallel) {
    second = readOnce(schedd, withWords(argv, formatFor(Values::evaluated)), [&](JobAd ad) {
      if (isParallel(ad)) visit(std::move(ad));
    });
  }
  if (first.damaged || second.damaged) noteDamage(schedd);
}

bool Schedds::historyHas(const std::string& schedd, const std::string& constraint) {
  const Strings argv =
      withWords(historyCommand(schedd), {"-constraint", constraint, "-limit", "1"});
  bool found = false;
  const Reading reading = readOnce(schedd, withWords(argv, formatFor(Values::as_written)),
                                   [&](const JobAd&) { found = true; });
  if (reading.damaged) noteDamage(schedd);
  return found;
}

// Before HTCondor 25 a schedd stops after 50,000 ads, and does not say so, unless it is asked for
// more.
Strings Schedds::historyCommand(const std::string& schedd) const {
  if (schedd == local_) return {"condor_history", "-local"};
  return {"condor_history", "-name", schedd, "-scanlimit", "2000000000"};
}

void Schedds::readJobs(const std::string& constraint, std::optional<std::int64_t> most,
                       const VisitJob& visit, const Computed& computed, HeldJobs held) {
  for (const std::string& schedd : names_) {
    Strings history = withWords(historyCommand(schedd), {"-constraint", constraint});
    if (most) history = withWords(history, {"-limit", fmt::to_string(*most)});
    std::multimap<std::string, JobAd> repeated;  // by their global ids
    std::set<std::string> queued;  // a job that is removed meanwhile is in both answers
    const auto take = [&](JobAd ad, bool from_queue) {
      std::string id = ad.text(JobAttribute::global_id).value_or("");
      if (from_queue ? !queued.insert(id).second : queued.contains(id)) return;
      if (!(ad.number(JobAttribute::starts) > 1.0)) return visit(ad, {});
      repeated.emplace(std::move(id), std::move(ad));
    };
    const std::size_t gaps_at_first = gaps_.size();
    if (held == HeldJobs::included) {
      readAds(schedd, queueCommand(schedd, {"-constraint", "JobStatus == 5 && " + constraint}),
              [&](JobAd ad) { take(std::move(ad), true); });
    }
    if (gaps_.size() == gaps_at_first || schedd == local_)
      readAds(
          schedd, history, [&](JobAd ad) { take(std::move(ad), false); }, computed);
    if (gaps_.size() > gaps_at_first) silent_.insert(schedd);
    if (repeated.empty()) continue;

    // The epoch history is off by default before HTCondor 24, so its failure leaves no gap.
    std::map<std::string, std::vector<JobAd>> epochs;
    const std::size_t gaps_before = gaps_.size();
    readAds(schedd, withWords(historyCommand(schedd), {"-epochs"}), [&](JobAd ad) {
      const auto id = ad.text(JobAttribute::global_id);
      if (id && repeated.contains(*id) && ad.number(JobAttribute::epoch_written))
        epochs[*id].push_back(std::move(ad));
    });
    gaps_.resize(gaps_before);
    for (const auto& [id, ad] : repeated) visit(ad, epochs[id]);
  }
}

// The schedd deletes a rotated file only once it has as many as it may keep.
bool Schedds::localHistoryIsFull() const {
  const Strings files = listFolder(local_history_.parent_path());
  const std::string prefix = local_history_.filename().native() + ".2";  // and the rest of a date
  const auto rotated = std::count_if(files.begin(), files.end(), [&](const std::string& name) {
    return name.starts_with(prefix);
  });
  int most = 2;
  std::ignore = captureLines(
      {toolForPool("condor_config_val"), "-subsystem", "SCHEDD", "MAX_HISTORY_ROTATIONS"},
      patience_, [&](std::string_view value) { most = parseNumber<int>(value).value_or(most); });
  return rotated >= most;
}

Strings Schedds::rotatedPast(const std::string& time) {
  Strings lost;
  for (const std::string& schedd : names_) {
    // Of another host's history we cannot see the files. It is whole if it has the first cluster.
    if (schedd == local_ && !localHistoryIsFull()) continue;
    const std::string older = fmt::format("EnteredCurrentStatus < {}{}", sinceEpochOf(time) / 1s,
                                          schedd == local_ ? "" : " || ClusterId == 1");
    if (silent_.contains(schedd) || historyHas(schedd, older) || !historyHas(schedd, "true"))
      continue;
    lost.push_back(fmt::format(
        "the history of the schedd {} does not go back to {}; choose a later time, and raise "
        "its MAX_HISTORY_LOG or MAX_HISTORY_ROTATIONS",
        schedd, time));
  }
  return lost;
}

void Schedds::readCluster(
    const std::string& cluster,
    const std::function<void(const std::string&, const ListedRecord&)>& visit) {
  for (const std::string& schedd : names_) {
    // A job that leaves the queue meanwhile is in both answers. A bit for each tells.
    std::vector<bool> queued;
    const auto take = [&](const ListedRecord& record, bool from_queue) {
      const std::string id = record.job.id.value_or("");
      const std::size_t proc = parseNumber<std::uint32_t>(id.substr(id.find('.') + 1)).value_or(0);
      if (from_queue && proc < kLargestCluster) {
        queued.resize(std::max(queued.size(), proc + 1));
        queued[proc] = true;
      }
      if (from_queue || proc >= queued.size() || !queued[proc]) visit(schedd, record);
    };
    const std::size_t gaps_before = gaps_.size();
    readRecords(schedd, queueCommand(schedd, {cluster}),
                [&](const ListedRecord& record) { take(record, true); });
    if (gaps_.size() != gaps_before && schedd != local_) continue;
    readRecords(schedd,
                withWords(historyCommand(schedd), {"-constraint", constraintOf({.job = cluster})}),
                [&](const ListedRecord& record) { take(record, false); });
  }
}

std::map<std::string, ListedRecord> Schedds::find(const std::string& id) {
  std::map<std::string, ListedRecord> found;
  for (const std::string& schedd : names_) {
    const auto keep = [&](const ListedRecord& record) { found.emplace(schedd, record); };
    const std::size_t gaps_before = gaps_.size();
    // In this order, since a job moves from the queue to the history.
    readRecords(schedd, queueCommand(schedd, {id}), keep);
    if (!found.contains(schedd) && (gaps_.size() == gaps_before || schedd == local_))
      readRecords(schedd, withWords(historyCommand(schedd), {id, "-limit", "1"}), keep);
  }
  return found;
}

}  // namespace runslot
