#include <sys/inotify.h>

#include <set>

#include "cli/commands.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/subprocess.h"
#include "core/condor/handover.h"
#include "core/condor/node_ad.h"
#include "core/condor/shared_config.h"
#include "core/repair/health.h"

namespace runslot {
namespace {

constexpr Nanos kCheckPeriod = 1s;

class Publisher {
 public:
  explicit Publisher(ConfigSource source) : source_(std::move(source)) {}

  void publishChanges() {
    // Jobs' figures change in bursts, and are no reason to check the node again.
    if (node_has_news_ || uptime() >= checked_ + kCheckPeriod) publishNode();
    attempt("publish a job's usage", [&] { printSlotAds(); });
    flushOutput();
  }

  // A startd that is still starting does not answer.
  void announce() {
    if (tries_left_ > 0) tries_left_ = announceMachineAd() ? 0 : tries_left_ - 1;
  }

  // A window's holder can die, and a fault can lapse, without any file changing.
  void awaitChange() {
    for (const Nanos end = checked_ + kCheckPeriod;
         uptime() < end && waitReadable(changes_.get(), end - uptime());) {
      if (!takeNews()) continue;
      std::this_thread::sleep_for(10ms);
      takeNews();
      return;
    }
  }

 private:
  void publishNode() {
    node_has_news_ = false;
    checked_ = uptime();
    const Health health = checkHealth(readableConfig(source_));
    dir_ = StateDir(health.config.state_dir);
    // Watch before the jobs' files are read, so that no change falls in between. Adding a watch
    // again changes nothing.
    constexpr std::uint32_t replaced = IN_MOVED_TO | IN_DELETE;
    ::inotify_add_watch(changes_.get(), dir_.root().c_str(), replaced);
    jobs_watch_ = ::inotify_add_watch(changes_.get(), dir_.condorFolder().c_str(), replaced);
    ::inotify_add_watch(changes_.get(), source_.file.parent_path().c_str(),
                        replaced | IN_CLOSE_WRITE);

    const Json before = std::exchange(attributes_, nodeAttributes(health));
    // The free CPUs change with each job, which is no reason to advertise every slot.
    Json news = attributes_;
    news.erase("RunslotFreeCpus");
    const bool urgent = std::exchange(announced_, news) != news;
    if (urgent) tries_left_ = 10;
    if (before != attributes_) print(machineAd(attributes_, urgent));
  }

  // The node's file changes as each job starts and ends. We stay off the CPUs at those moments.
  bool takeNews() {
    alignas(inotify_event) std::array<char, 16384> events{};
    bool any = false;
    for (ssize_t size = 0; (size = ::read(changes_.get(), events.data(), events.size())) > 0;) {
      for (const char* at = events.data(); at < events.data() + size;) {
        const auto* event = reinterpret_cast<const inotify_event*>(at);
        const std::string_view name = event->len == 0 ? "" : at + sizeof *event;
        // Each file is replaced by renaming a hidden file.
        if (name != dir_.nodeFile().filename() && !name.starts_with('.')) {
          any = true;
          if (event->wd != jobs_watch_) node_has_news_ = true;
        }
        at += sizeof *event + event->len;
      }
    }
    return any;
  }

  void printSlotAds() {
    const Path folder = dir_.condorFolder();
    std::set<std::string> ads;
    for (const std::string& run : listFolder(folder)) {
      const std::string ad = readIfPresent(folder / run).value_or("");
      if (!usage_.contains(ad)) print(ad);
      ads.insert(ad);
    }
    usage_ = std::move(ads);
  }

  ConfigSource source_;
  UniqueFd changes_{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  StateDir dir_{{}};
  int jobs_watch_ = -1;
  bool node_has_news_ = true;
  Nanos checked_{};
  Json attributes_;
  Json announced_;
  int tries_left_ = 0;
  std::set<std::string> usage_;
};

}  // namespace

int condorCron(const Common& common, bool once) {
  Publisher publisher(common.source);
  const pid_t startd = ::getppid();
  // After an upgrade this file is gone; the startd then starts the new release.
  const Path program = std::filesystem::read_symlink("/proc/self/exe");
  std::error_code gone;
  for (publisher.publishChanges();
       !once && ::getppid() == startd && equivalent(program, "/proc/self/exe", gone);
       publisher.publishChanges()) {
    publisher.announce();
    publisher.awaitChange();
  }
  return 0;
}

}  // namespace runslot
