// A static job that knows its own cost. Its arguments are steps, such as `burn 0.5 report`, and it
// prints what it finds as "name value" lines.
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <random>
#include <string_view>
#include <thread>
#include <vector>

namespace {

double secondsOn(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double cpuSeconds() {
  rusage children{};
  ::getrusage(RUSAGE_CHILDREN, &children);
  double total = secondsOn(CLOCK_PROCESS_CPUTIME_ID);
  for (const timeval& part : {children.ru_utime, children.ru_stime}) {
    total += static_cast<double>(part.tv_sec) + static_cast<double>(part.tv_usec) / 1e6;
  }
  return total;
}

void work(long rounds) {
  for (long round = 0; round < rounds; ++round) asm volatile("");
}

void spin(clockid_t clock, double seconds) {
  for (const double end = secondsOn(clock) + seconds; secondsOn(clock) < end;) work(100'000);
}

void rest(double seconds) { ::usleep(static_cast<useconds_t>(seconds * 1e6)); }

// Each works for so long by the given clock. Orphans come back to this process, so that its account
// includes them.
void forkWorkers(int count, clockid_t clock, double seconds, bool orphaned = false) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  // A child's CPU clock begins at zero.
  const double end = seconds + (clock == CLOCK_BOOTTIME ? secondsOn(clock) : 0);
  for (int worker = 0; worker < count; ++worker) {
    if (::fork() != 0) continue;
    if (!orphaned || ::fork() == 0) spin(clock, end - secondsOn(clock));
    ::_exit(0);
  }
  while (::wait(nullptr) > 0) continue;
}

// Uses no CPU time until SIGUSR1 comes.
void hold(int times) {
  sigset_t release{};
  ::sigaddset(&release, SIGUSR1);
  ::sigprocmask(SIG_BLOCK, &release, nullptr);
  std::printf("held %d\n", times);
  while (::sigwaitinfo(&release, nullptr) < 0) continue;
}

void printCpus() {
  cpu_set_t set{};
  ::sched_getaffinity(0, sizeof set, &set);
  std::printf("cpus ");
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) std::printf("%zu,", cpu);
  }
  std::printf("\n");
}

long openClock(long pid, long cpu, unsigned long flags) {
  perf_event_attr clock{};
  clock.size = sizeof clock;
  clock.type = PERF_TYPE_SOFTWARE;
  clock.exclude_kernel = 1;
  return ::syscall(SYS_perf_event_open, &clock, pid, cpu, -1, flags) < 0 ? -errno : 0;
}

// The profile answers EPERM, and the kernel's own checks EACCES.
void printScope(const char* name, long answer) {
  const bool filtered = answer == -EPERM || answer == -ENOSYS;
  std::printf("%s %s\n", name, filtered ? "filtered" : answer == -EACCES ? "refused" : "open");
}

void probePerf() {
  printScope("own", openClock(0, -1, 0));
  printScope("cpu", openClock(-1, 0, 0));
  printScope("cpu_zero_extended", openClock(0xffffffff, 0, 0));
  printScope("cgroup", openClock(::open("/", O_RDONLY), 0, PERF_FLAG_PID_CGROUP));
#ifdef __x86_64__
  const auto call32 = [](int number, int pid) {
    asm volatile("int $0x80"
                 : "+a"(number)
                 : "b"(0), "c"(pid), "d"(0), "S"(-1), "D"(0)
                 : "r8", "r9", "r10", "r11", "memory");
    return number;
  };
  std::printf("x86_getpid %s\n", call32(20, 0) == ::getpid() ? "works" : "fails");
  printScope("x86_own", call32(336, 0));
  printScope("x86_cpu", call32(336, -1));
#endif
}

std::vector<char>& memory() {
  static std::vector<char> held;
  return held;
}

void writeOut(const char* file, std::size_t mebibytes) {
  const std::vector<char> block(std::size_t{1} << 20, 'x');
  const int fd = ::open(file, O_WRONLY | O_CREAT, 0644);
  while (mebibytes-- > 0 && ::write(fd, block.data(), block.size()) > 0) continue;
  ::fsync(fd);
}

// Reads so many pages at random, through a mapping or by system calls.
void readAtRandom(const char* file, long reads, bool mapped) {
  const int fd = ::open(file, O_RDONLY);
  const auto size = static_cast<std::size_t>(::lseek(fd, 0, SEEK_END));
  const auto* bytes =
      static_cast<volatile char*>(::mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0));
  std::minstd_rand dice;
  for (char byte = 0; reads-- > 0;) {
    const std::size_t at = dice() % size;
    if (mapped) byte = bytes[at];
    if (!mapped && ::pread(fd, &byte, 1, static_cast<off_t>(at)) != 1) std::abort();
  }
}

void syncFor(const char* file, double seconds) {
  const std::vector<char> block(std::size_t{1} << 20, 'x');
  const int fd = ::open(file, O_WRONLY | O_CREAT, 0644);
  for (const double end = secondsOn(CLOCK_BOOTTIME) + seconds; secondsOn(CLOCK_BOOTTIME) < end;) {
    if (::pwrite(fd, block.data(), block.size(), 0) < 0 || ::fsync(fd) != 0) std::abort();
  }
}

// So many threads each do the work, so many times, and wait for each other in between.
void workInStep(int threads, long rounds, int times, double pause) {
  for (; times-- > 0; rest(pause)) {
    std::vector<std::jthread> team;
    team.reserve(static_cast<std::size_t>(threads));
    for (int thread = 0; thread < threads; ++thread) team.emplace_back(work, rounds);
  }
}

void bindToOneCpu() {
  cpu_set_t set{};
  CPU_SET(static_cast<std::size_t>(::sched_getcpu()), &set);
  ::sched_setaffinity(0, sizeof set, &set);
}

// The kernel has to end the other threads before it can execute a program.
void execAgain(char** argv) {
  for (int thread = 0; thread < 30; ++thread) std::thread(::pause).detach();
  ::execv("/proc/self/exe", argv);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  char** const arguments = argv;
  double began = secondsOn(CLOCK_BOOTTIME);
  double before = cpuSeconds();  // the runtime's, from before it executed this program
  int holds = 0;
  int named = -1;
  const auto word = [&] { return *++argv; };
  const auto number = [&] { return std::strtod(word(), nullptr); };
  while (argv[1] != nullptr) {
    const std::string_view step = word();
    if (step == "burn") {
      spin(CLOCK_PROCESS_CPUTIME_ID, number());
    } else if (step == "spin") {
      spin(CLOCK_BOOTTIME, number());
    } else if (step == "work") {
      work(static_cast<long>(number()));
    } else if (step == "sleep") {
      rest(number());
    } else if (step == "workers") {  // so many, for a wall time
      const auto count = static_cast<int>(number());
      forkWorkers(count, CLOCK_BOOTTIME, number());
    } else if (step == "burners" || step == "orphans") {  // so many, each for a CPU time
      const auto count = static_cast<int>(number());
      forkWorkers(count, CLOCK_PROCESS_CPUTIME_ID, number(), step == "orphans");
    } else if (step == "hold") {
      hold(++holds);
    } else if (step == "bursts") {  // for ever: so many workers for a time, and then a rest
      const auto count = static_cast<int>(number());
      const double busy = number();
      for (const double pause = number();; rest(pause))
        count == 1 ? spin(CLOCK_PROCESS_CPUTIME_ID, busy)
                   : forkWorkers(count, CLOCK_BOOTTIME, busy);
    } else if (step == "allocate") {
      memory().assign(static_cast<std::size_t>(number()) << 20, 1);
    } else if (step == "free") {
      std::vector<char>().swap(memory());
    } else if (step == "lock") {
      ::mlockall(MCL_CURRENT);
    } else if (step == "map" || step == "pread") {
      const char* file = word();
      readAtRandom(file, static_cast<long>(number()), step == "map");
    } else if (step == "sync") {
      const char* file = word();
      syncFor(file, number());
    } else if (step == "team") {
      const auto threads = static_cast<int>(number());
      const auto rounds = static_cast<long>(number());
      const auto times = static_cast<int>(number());
      workInStep(threads, rounds, times, number());
    } else if (step == "sleepers") {
      for (auto count = static_cast<int>(number()); count > 0; --count)
        std::thread(::pause).detach();
    } else if (step == "bind") {
      bindToOneCpu();
    } else if (step == "write") {
      const char* file = word();
      writeOut(file, static_cast<std::size_t>(number()));
    } else if (step == "await") {
      for (const char* file = word(); ::access(file, F_OK) != 0;) rest(0.02);
    } else if (step == "open") {
      std::printf("open %s\n", ::open(word(), O_RDONLY) < 0 ? "fails" : "works");
    } else if (step == "name") {  // holds a descriptor of a device, without opening it
      named = ::open(word(), O_PATH);
    } else if (step == "close") {
      ::close(named);
    } else if (step == "cpus") {
      printCpus();
    } else if (step == "perf") {
      probePerf();
    } else if (step == "count") {
      std::printf("count %ld\n", openClock(0, -1, 0));
    } else if (step == "time") {
      std::printf("%s %f\n", word(), secondsOn(CLOCK_BOOTTIME));
    } else if (step == "reset") {
      began = secondsOn(CLOCK_BOOTTIME);
      before = cpuSeconds();
    } else if (step == "report") {
      std::printf("cpu %f\nwall %f\n", cpuSeconds() - before, secondsOn(CLOCK_BOOTTIME) - began);
    } else if (step == "again") {
      execAgain(arguments);
    } else if (step == "exit") {
      return static_cast<int>(number());
    } else {
      std::fprintf(stderr, "job: unknown step %s\n", *argv);
      return 2;
    }
  }
  return 0;
}
