#include "cli/text/output.h"

#include <sys/ioctl.h>

#include <cstdio>

#include "core/base/subprocess.h"
#include "reports/text/table.h"

namespace runslot {

Screen screenFor(Colour choice) {
  const bool wanted = ::isatty(1) == 1 && !environment("NO_COLOR") && environment("TERM") != "dumb";
  Screen screen{.colour = choice == Colour::always || (choice == Colour::automatic && wanted)};
  if (winsize size{}; ::ioctl(1, TIOCGWINSZ, &size) == 0 && size.ws_col >= 40)
    screen.columns = size.ws_col;
  return screen;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size())
    throwErrno("write", "standard output");
}

void printLine(std::string_view text) { print(fmt::format("{}\n", text)); }

void printJson(const Json& value) { print(jsonLine(value)); }

void flushOutput() {
  if (std::fflush(stdout) != 0) throwErrno("write", "standard output");
}

void tell(std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("runslot: {}\n", printable(message)).c_str(), stderr);
}

}  // namespace runslot
