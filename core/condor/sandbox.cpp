#include "core/condor/sandbox.h"

#include <sys/fsuid.h>
#include <sys/stat.h>

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/log.h"
#include "core/base/sockets.h"
#include "core/condor/ads.h"
#include "core/condor/identity.h"

namespace runslot {
namespace {

class AsUser {
 public:
  AsUser(uid_t uid, gid_t gid) : gid_(::setfsgid(gid)), uid_(::setfsuid(uid)) {}
  AsUser(const AsUser&) = delete;
  AsUser& operator=(const AsUser&) = delete;
  ~AsUser() {
    ::setfsuid(static_cast<uid_t>(uid_));
    ::setfsgid(static_cast<gid_t>(gid_));
  }

 private:
  int gid_;
  int uid_;
};

// From HTCondor 25.4 the starter's own files lie beside the scratch folder, out of the job's reach.
std::optional<Path> updateAdBeside(const Path& scratch) {
  const Path folder = scratch.parent_path() / "htcondor";
  if (slotFolder(scratch) != scratch.parent_path() || !present(folder)) return std::nullopt;
  return folder / ".update.ad";
}

constexpr const char* kStartdsTemporary = ".update.ad.tmp";

template <typename Work>
void inUpdateFolder(const Sandbox& sandbox, Work work) {
  if (const auto file = updateAdBeside(sandbox.scratch)) return work(file->parent_path());
  const AsUser user(sandbox.uid, sandbox.gid);
  work(sandbox.scratch);
}

void writeUpdateAd(const Sandbox& sandbox, const std::string& ad) {
  inUpdateFolder(sandbox,
                 [&](const Path& folder) { replaceFile(folder / ".update.ad", ad, {0644}); });
}

}  // namespace

std::string Sandbox::read(const Path& name) const {
  const AsUser user(uid, gid);
  try {
    return readFile(scratch / name, O_NOFOLLOW, std::size_t{1} << 20);
  } catch (const Error&) {
    return "";
  }
}

// From HTCondor 25.10 it lies in a folder beside the scratch folder (JICShadow::initIOProxy).
std::string Sandbox::readChirpConfig() const {
  const bool nested = slotFolder(scratch) == scratch.parent_path();
  const std::string beside = nested ? read(scratch.parent_path() / "user/.chirp.config") : "";
  return beside.empty() ? read(".chirp.config") : beside;
}

UniqueFd Sandbox::connect(bool is_ipv6, std::uint16_t port) const {
  const AsUser user(uid, gid);
  return connectToLoopback(is_ipv6, port);
}

std::string Sandbox::readUpdateAd() const {
  return read(updateAdBeside(scratch).value_or(".update.ad"));
}

void Sandbox::addFirstUsage(const std::string& lines) const {
  const std::string ad = readUpdateAd();
  if (adValue(ad, "RunslotTimeUsage").empty()) writeUpdateAd(*this, ad + lines);
}

void Sandbox::writeUsage(const std::string& lines) const {
  const std::string ad = readUpdateAd();
  if (!ad.ends_with(lines)) writeUpdateAd(*this, otherUsageIn(ad) + lines);
}

void Sandbox::writeLastUsage(const std::string& lines) const {
  if (struct stat status{};
      ::stat(scratch.c_str(), &status) == 0 && (~status.st_mode & S_IRWXU) != 0) {
    const AsUser user(uid, gid);
    ::chmod(scratch.c_str(), status.st_mode | S_IRWXU);
  }
  // The startd writes its file under this name and renames it (Resource::refresh_sandbox_ad). With
  // a folder of that name there, both steps fail, provided that .update.ad is a file by then.
  writeUsage(lines);
  inUpdateFolder(*this, [](const Path& folder) {
    const Path temporary = folder / kStartdsTemporary;
    for (int tries = 0; tries < 3 && ::mkdir(temporary.c_str(), 0755) != 0; ++tries) {
      if (::unlink(temporary.c_str()) != 0 && errno == EISDIR) break;
    }
  });
  writeUsage(lines);
}

void Sandbox::reopenUpdateAd() const {
  attempt("take back a job's last figures",
          [&] { writeUpdateAd(*this, otherUsageIn(readUpdateAd())); });
  inUpdateFolder(*this, [](const Path& folder) { ::rmdir((folder / kStartdsTemporary).c_str()); });
}

Path scratchOf(const Process& starter) {
  const Path process = fmt::format("/proc/{}", starter.pid);
  return process / "root" / read_symlink(process / "cwd").relative_path();
}

bool hidesScratch(const Process& starter) {
  const Path link = fmt::format("/proc/{}/cwd", starter.pid);
  std::error_code missing;
  return !equivalent(link, read_symlink(link), missing);
}

}  // namespace runslot
