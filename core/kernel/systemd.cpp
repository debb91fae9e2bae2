#include "core/kernel/systemd.h"

#include <systemd/sd-bus.h>

#include <memory>

#include "core/base/files.h"
#include "core/base/library.h"

namespace runslot {
namespace {

constinit SharedLibrary libsystemd("libsystemd.so.0");
RUNSLOT_IMPORT(libsystemd, sd_bus_call);
RUNSLOT_IMPORT(libsystemd, sd_bus_call_method_async);
RUNSLOT_IMPORT(libsystemd, sd_bus_close_unref);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_append);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_append_array);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_close_container);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_get_error);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_get_member);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_get_reply_cookie);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_get_sender);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_new_method_call);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_open_container);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_read);
RUNSLOT_IMPORT(libsystemd, sd_bus_message_unref);
RUNSLOT_IMPORT(libsystemd, sd_bus_new);
RUNSLOT_IMPORT(libsystemd, sd_bus_process);
RUNSLOT_IMPORT(libsystemd, sd_bus_send);
RUNSLOT_IMPORT(libsystemd, sd_bus_set_address);
RUNSLOT_IMPORT(libsystemd, sd_bus_set_bus_client);
RUNSLOT_IMPORT(libsystemd, sd_bus_start);
RUNSLOT_IMPORT(libsystemd, sd_bus_wait);

constexpr const char* kSystemd = "org.freedesktop.systemd1";
constexpr const char* kBusDaemon = "org.freedesktop.DBus";

using Message = std::unique_ptr<sd_bus_message, sd_bus_message* (*)(sd_bus_message*)>;

int check(int result) {
  if (result < 0) throw SystemError("talk to", "systemd", -result);
  return result;
}

std::string orEmpty(const char* text) { return text == nullptr ? "" : text; }
std::string senderOf(const Message& message) {
  return orEmpty(sd_bus_message_get_sender(message.get()));
}

void appendProperties(sd_bus_message* out, const UnitCall& call) {
  check(sd_bus_message_open_container(out, 'a', "(sv)"));
  for (const auto& [name, value] : call.numbers)
    check(sd_bus_message_append(out, "(sv)", name.c_str(), "t", value));
  for (const auto& [name, text] : call.texts)
    check(sd_bus_message_append(out, "(sv)", name.c_str(), "s", text.c_str()));
  for (const std::string& name : call.switches)
    check(sd_bus_message_append(out, "(sv)", name.c_str(), "b", 1));
  if (const auto& cpus = call.allowed_cpus; !cpus.empty() || call.clears_allowed_cpus) {
    check(sd_bus_message_open_container(out, 'r', "sv"));
    check(sd_bus_message_append(out, "s", "AllowedCPUs"));
    check(sd_bus_message_open_container(out, 'v', "ay"));
    check(sd_bus_message_append_array(out, 'y', cpus.data(), cpus.size()));
    for (int level = 0; level < 2; ++level) check(sd_bus_message_close_container(out));
  }
  check(sd_bus_message_close_container(out));
}

// Throws a SystemError if the connection fails, and a Timeout at the deadline. It has a loop of its
// own, since sd_bus_call() applies no timeout of ours while it connects.
class Manager {
 public:
  Manager(SystemdRoute route, Nanos deadline)
      : on_bus_(route == SystemdRoute::system_bus), deadline_(deadline) {
    sd_bus* bus = nullptr;
    check(sd_bus_new(&bus));
    bus_.reset(bus);
    check(sd_bus_set_address(
        bus, on_bus_ ? "unix:path=/run/dbus/system_bus_socket" : "unix:path=/run/systemd/private"));
    check(sd_bus_set_bus_client(bus, on_bus_ ? 1 : 0));
    check(sd_bus_start(bus));
    if (!on_bus_) return;  // a direct connection gets every signal
    for (const char* rule : {"sender='org.freedesktop.systemd1',member='JobRemoved'",
                             "member='NameOwnerChanged',arg0='org.freedesktop.systemd1'"}) {
      check(sd_bus_call_method_async(bus, nullptr, kBusDaemon, "/org/freedesktop/DBus", kBusDaemon,
                                     "AddMatch", nullptr, nullptr, "s", rule));
    }
  }

  void perform(const UnitCall& call) {
    const Message reply = replyTo(messageFor(call));
    if (const sd_bus_error* error = sd_bus_message_get_error(reply.get())) {
      // UnitExists: we are repeating a call whose answer a restart of systemd swallowed.
      if (orEmpty(error->name)
              .ends_with(call.verb == UnitVerb::start ? ".UnitExists" : ".NoSuchUnit"))
        return;
      throw Error(fmt::format("systemd refuses {}: {}", call.unit, orEmpty(error->message)),
                  "see the system log; runslot needs systemd 244 or later");
    }
    if (call.verb == UnitVerb::set) return;
    const char* path = nullptr;
    check(sd_bus_message_read(reply.get(), "o", &path));
    // Any user can send us a signal, so only one from whoever answered the call counts.
    const std::pair job{senderOf(reply), orEmpty(path)};
    while (!results_.contains(job)) nextMessage();
    if (results_[job] == "done") return;
    throw Error(fmt::format("systemd's job for {} ended as {}", call.unit, results_[job]),
                "see the system log");
  }

 private:
  [[nodiscard]] Message messageFor(const UnitCall& call) const {
    constexpr std::array methods{"StartTransientUnit", "SetUnitProperties", "StopUnit"};
    sd_bus_message* out = nullptr;
    check(sd_bus_message_new_method_call(bus_.get(), &out, kSystemd, "/org/freedesktop/systemd1",
                                         "org.freedesktop.systemd1.Manager",
                                         methods.at(static_cast<std::size_t>(call.verb))));
    Message message(out, sd_bus_message_unref);
    const int until_reboot = 1;
    check(call.verb == UnitVerb::set
              ? sd_bus_message_append(out, "sb", call.unit.c_str(), until_reboot)
              : sd_bus_message_append(out, "ss", call.unit.c_str(), "replace"));
    if (call.verb != UnitVerb::stop) appendProperties(out, call);
    if (call.verb == UnitVerb::start) check(sd_bus_message_append(out, "a(sa(sv))", 0));
    return message;
  }

  Message replyTo(const Message& request) {
    std::uint64_t asked = 0;
    check(sd_bus_send(bus_.get(), request.get(), &asked));
    for (;;) {
      Message message = nextMessage();
      std::uint64_t answered = 0;
      if (sd_bus_message_get_reply_cookie(message.get(), &answered) < 0 || answered != asked)
        continue;
      // The bus daemon answers by itself while systemd restarts.
      if (senderOf(message) == kBusDaemon) check(-ECONNRESET);
      return message;
    }
  }

  Message nextMessage() {
    sd_bus_message* in = nullptr;
    while (in == nullptr) {
      const Nanos left = deadline_ - uptime();
      if (left <= 0s) throw Timeout("systemd did not answer", "see the system log");
      if (check(sd_bus_process(bus_.get(), &in)) > 0) continue;
      const int waited = sd_bus_wait(bus_.get(), static_cast<std::uint64_t>(left / 1us));
      if (waited != -EINTR) check(waited);
    }
    Message message(in, sd_bus_message_unref);
    const std::string member = orEmpty(sd_bus_message_get_member(in));
    // Signals are lost while systemd restarts.
    if (member == "NameOwnerChanged" && senderOf(message) == kBusDaemon) check(-ECONNRESET);
    const char* job = nullptr;
    const char* result = nullptr;
    if (member == "JobRemoved" &&
        sd_bus_message_read(in, "uoss", nullptr, &job, nullptr, &result) > 0)
      results_[{senderOf(message), job}] = result;
    return message;
  }

  bool on_bus_;
  Nanos deadline_;
  std::unique_ptr<sd_bus, sd_bus* (*)(sd_bus*)> bus_{nullptr, sd_bus_close_unref};
  std::map<std::pair<std::string, std::string>, std::string> results_;  // by sender and job
};

}  // namespace

bool systemdRuns() { return present("/run/systemd/system"); }

void pingSystemd(Nanos patience) {
  callSystemd({{.verb = UnitVerb::stop, .unit = "runslot_ping.slice"}}, patience);
}

void callSystemd(const std::vector<UnitCall>& calls, Nanos patience, SystemdRoute route) {
  if (!systemdRuns()) {
    throw Error("the systemd cgroup driver was asked for, but systemd is not running",
                "use the cgroupfs driver");
  }
  const auto stalled = [&] {
    return Error(fmt::format("systemd did not answer within {:g} s{}", toSeconds(patience),
                             route == SystemdRoute::system_bus ? " on the system bus" : ""),
                 "look for the cause in `systemctl list-jobs` and the system log");
  };
  // daemon-reexec drops every connection. Each call can be repeated.
  const Nanos deadline = uptime() + patience;
  for (auto next = calls.begin(); next != calls.end();) {
    try {
      Manager manager(route, deadline);
      for (; next != calls.end(); ++next) manager.perform(*next);
    } catch (const SystemError&) {
      if (uptime() >= deadline && route == SystemdRoute::system_bus) throw stalled();
      if (std::exchange(route, SystemdRoute::direct) != SystemdRoute::direct) continue;
      if (uptime() >= deadline) throw;
      std::this_thread::sleep_for(100ms);
    } catch (const Timeout&) {
      throw stalled();
    }
  }
}

}  // namespace runslot
