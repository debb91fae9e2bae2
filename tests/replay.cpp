// Prints the record that today's rules make of each trace that it is given.
#include <cstdio>

#include "core/usage/fold.h"

int main(int argc, char** argv) {
  using namespace runslot;
  try {
    for (const std::string& file : Strings(argv + 1, argv + argc))
      writeAll(1, dump(replayTrace(readFile(file, 0, SIZE_MAX), file)) + '\n', "standard output");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "replay: %s\n", error.what());
    return 1;
  }
}
