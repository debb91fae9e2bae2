#include "core/kernel/seccomp.h"

#include <linux/filter.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <map>
#include <memory>
#include <set>

#include "core/base/files.h"
#include "core/base/library.h"
#include "core/kernel/abis.h"

namespace runslot {
namespace {

constinit SharedLibrary libseccomp("libseccomp.so.2");
RUNSLOT_IMPORT(libseccomp, seccomp_arch_add);
RUNSLOT_IMPORT(libseccomp, seccomp_arch_resolve_name);
RUNSLOT_IMPORT(libseccomp, seccomp_attr_set);
RUNSLOT_IMPORT(libseccomp, seccomp_export_bpf);
RUNSLOT_IMPORT(libseccomp, seccomp_init);
RUNSLOT_IMPORT(libseccomp, seccomp_load);
RUNSLOT_IMPORT(libseccomp, seccomp_notify_fd);
RUNSLOT_IMPORT(libseccomp, seccomp_release);
RUNSLOT_IMPORT(libseccomp, seccomp_rule_add_array);
RUNSLOT_IMPORT(libseccomp, seccomp_syscall_resolve_name);

// Added to the profile's error numbers, to tell its refusals from the kernel's own.
constexpr std::uint32_t kFilterErrnos = 3000;

template <typename Value>
Value translated(const std::map<std::string, Value>& table, const Json& name) {
  if (const auto found = table.find(name.is_string() ? name : ""); found != table.end())
    return found->second;
  throw Error(fmt::format("the seccomp profile has the unknown word {}", dump(name)),
              "correct it to follow the OCI runtime specification");
}

std::uint32_t actionOf(const Json& name, const Json& number) {
  const std::uint32_t error =
      number.is_number_unsigned() ? number.get<std::uint32_t>() % 1000 : EPERM;
  // Under the last two, a tracer or an agent may let the call go on.
  return translated<std::uint32_t>({{"SCMP_ACT_ALLOW", SCMP_ACT_ALLOW},
                                    {"SCMP_ACT_LOG", SCMP_ACT_ALLOW},
                                    {"SCMP_ACT_ERRNO", SCMP_ACT_ERRNO(kFilterErrnos + error)},
                                    {"SCMP_ACT_KILL", SCMP_ACT_KILL},
                                    {"SCMP_ACT_KILL_THREAD", SCMP_ACT_KILL},
                                    {"SCMP_ACT_KILL_PROCESS", SCMP_ACT_KILL_PROCESS},
                                    {"SCMP_ACT_TRAP", SCMP_ACT_TRAP},
                                    {"SCMP_ACT_TRACE", SCMP_ACT_TRACE(0)},
                                    {"SCMP_ACT_NOTIFY", SCMP_ACT_TRACE(1)}},
                                   name);
}

scmp_arg_cmp conditionOf(const Json& argument) {
  const auto op = translated<scmp_compare>({{"SCMP_CMP_NE", SCMP_CMP_NE},
                                            {"SCMP_CMP_LT", SCMP_CMP_LT},
                                            {"SCMP_CMP_LE", SCMP_CMP_LE},
                                            {"SCMP_CMP_EQ", SCMP_CMP_EQ},
                                            {"SCMP_CMP_GE", SCMP_CMP_GE},
                                            {"SCMP_CMP_GT", SCMP_CMP_GT},
                                            {"SCMP_CMP_MASKED_EQ", SCMP_CMP_MASKED_EQ}},
                                           lookup(argument, "op"));
  return {argument.value("index", 0U), op, argument.value("value", scmp_datum_t{}),
          argument.value("valueTwo", scmp_datum_t{})};
}

void compileRule(scmp_filter_ctx filter, const Json& rule, std::uint32_t fallback) {
  const std::uint32_t action = actionOf(lookup(rule, "action"), lookup(rule, "errnoRet"));
  if (action == fallback) return;
  std::vector<scmp_arg_cmp> all;
  std::set<unsigned> arguments;
  for (const Json& argument : lookup(rule, "args"))
    arguments.insert(all.emplace_back(conditionOf(argument)).arg);
  // Two conditions on one argument make each condition a rule of its own.
  const std::size_t together = arguments.size() < all.size() ? 1 : all.size();
  for (const Json& name : lookup(rule, "names")) {
    const int call = seccomp_syscall_resolve_name(name.get<std::string>().c_str());
    if (call == __NR_SCMP_ERROR) continue;  // newer than this libseccomp
    std::size_t first = 0;
    do {
      const int result = seccomp_rule_add_array(
          filter, action, call, static_cast<unsigned>(together), all.data() + first);
      if (result != 0)
        throw SystemError("compile the seccomp rule for", name.get<std::string>(), -result);
    } while ((first += together) < all.size());
  }
}

void addAbi(scmp_filter_ctx filter, const std::string& profile_name) {
  std::string name = profile_name.substr(std::string_view("SCMP_ARCH_").size());
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  seccomp_arch_add(filter,
                   seccomp_arch_resolve_name(name.c_str()));  // the native one is there already
}

// A filter that allows all but what is added for perf_event_open.
class PerfFilterBuilder {
 public:
  explicit PerfFilterBuilder(bool gives_up_setuid = false) {
    for (const std::string& abi : nodeAbis()) addAbi(filter_.get(), abi);
    check(seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_NNP, gives_up_setuid ? 1 : 0));
    // Otherwise a kernel before 5.16 would slow the job down with a Spectre mitigation.
    check(seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_SSB, 1));
  }

  void add(std::uint32_t action, const std::vector<scmp_arg_cmp>& conditions) const {
    check(seccomp_rule_add_array(filter_.get(), action, SCMP_SYS(perf_event_open),
                                 static_cast<unsigned>(conditions.size()), conditions.data()));
  }
  void load() const { check(seccomp_load(filter_.get())); }
  [[nodiscard]] UniqueFd listener() const { return UniqueFd(seccomp_notify_fd(filter_.get())); }

 private:
  static void check(int result) {
    if (result != 0) throw SystemError("load", "the seccomp filter for perf events", -result);
  }

  std::unique_ptr<void, void (*)(void*)> filter_{seccomp_init(SCMP_ACT_ALLOW), seccomp_release};
};

// The kernel's answer: a negative error number.
long callPerf(const PerfCall& call) {
  long number = SYS_perf_event_open;
#ifdef __x86_64__
  if (call.abi == Abi::x32) number |= 0x4000'0000;
  if (call.abi == Abi::x86) {
    int answer = 336;
    asm volatile("int $0x80"
                 : "+a"(answer)
                 : "b"(0), "c"(call.pid), "d"(call.cpu), "S"(call.group), "D"(call.flags)
                 : "r8", "r9", "r10", "r11", "memory");
    return answer;
  }
#endif
  return ::syscall(number, nullptr, call.pid, call.cpu, call.group, call.flags) < 0 ? -errno : 0;
}

}  // namespace

std::vector<Abi> callableAbis() {
#ifdef __x86_64__
  return {Abi::native, Abi::x86, Abi::x32};
#else
  return {Abi::native};
#endif
}

void loadPerfFilter(bool allow_own_tasks, bool unprivileged) {
  // The kernel takes a filter from any user who gives up setuid programs. We spare a user who can
  // count nothing anyway, as under the filter of a host's own runslot.
  if (unprivileged && ::geteuid() != 0 && callPerf({}) == -EPERM) return;
  const PerfFilterBuilder filter(unprivileged);
  if (allow_own_tasks) {
    filter.add(SCMP_ACT_ERRNO(EPERM),
               {{kPidArgument, SCMP_CMP_MASKED_EQ, kNegativePid, kNegativePid}});
    filter.add(SCMP_ACT_ERRNO(EPERM),
               {{kFlagsArgument, SCMP_CMP_MASKED_EQ, kPidIsCgroup, kPidIsCgroup}});
  } else {
    filter.add(SCMP_ACT_ERRNO(EPERM), {});
  }
  filter.load();
}

UniqueFd loadAskingPerfFilter() {
  const PerfFilterBuilder filter;
  filter.add(SCMP_ACT_NOTIFY, {});
  filter.load();
  return filter.listener();
}

void answerPerfCall(const UniqueFd& listener, PerfScope scope) {
  seccomp_notif call{};
  // This fails if the caller has been interrupted since.
  if (::ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return;
  // The arguments are registers, which the caller cannot change while it waits.
  const bool own_tasks = (call.data.args[kPidArgument] & kNegativePid) == 0 &&
                         (call.data.args[kFlagsArgument] & kPidIsCgroup) == 0;
  seccomp_notif_resp answer{.id = call.id};
  if (scope == PerfScope::anything || (scope == PerfScope::own_tasks && own_tasks)) {
    answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  } else {
    answer.error = -EPERM;
  }
  ::ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

SeccompFilter::SeccompFilter(const Json& profile) {
  const Json& default_action = lookup(profile, "defaultAction");
  if (default_action.is_null() || default_action == "") return;
  const std::uint32_t fallback = actionOf(default_action, lookup(profile, "defaultErrnoRet"));
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(fallback), seccomp_release);
  for (const Json& abi : lookup(profile, "architectures")) addAbi(filter.get(), abi);
  for (const Json& rule : lookup(profile, "syscalls")) compileRule(filter.get(), rule, fallback);
  const UniqueFd file = memoryFile("");
  if (const int result = seccomp_export_bpf(filter.get(), file.get()); result != 0) {
    throw SystemError("compile", "the seccomp profile", -result);
  }
  ::lseek(file.get(), 0, SEEK_SET);
  program_ = readAll(file.get(), "the compiled profile");
}

bool SeccompFilter::letsThrough(const PerfCall& call) const {
  if (program_.empty()) return true;
  enum class Trial { unloaded, stopped, through };
  // Shared memory, since the filter may forbid the child to write or to exit.
  void* page =
      ::mmap(nullptr, sizeof(Trial), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t child = page == MAP_FAILED ? -1 : ::fork();
  if (child < 0) throwErrno("start", "a trial of the seccomp profile");
  auto& shared = *static_cast<volatile Trial*>(page);
  if (child == 0) {
    const sock_fprog program{static_cast<unsigned short>(program_.size() / sizeof(sock_filter)),
                             reinterpret_cast<sock_filter*>(const_cast<char*>(program_.data()))};
    for (const int fatal : {SIGSEGV, SIGILL, SIGTRAP}) std::signal(fatal, SIG_DFL);
    ::prctl(PR_SET_DUMPABLE, 0);
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0) {
      shared = Trial::stopped;
      if (-callPerf(call) < kFilterErrnos) shared = Trial::through;
    }
    ::syscall(SYS_exit_group, 0);
    __builtin_trap();
  }
  TEMP_FAILURE_RETRY(::waitpid(child, nullptr, 0));
  const Trial outcome = shared;
  ::munmap(page, sizeof(Trial));
  if (outcome == Trial::unloaded)
    throw Error("the kernel does not take the seccomp profile",
                "check that it has CONFIG_SECCOMP_FILTER");
  return outcome == Trial::through;
}

}  // namespace runslot
