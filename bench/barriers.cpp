// An OpenMP job whose threads meet every millisecond or so. It writes a byte each time.
#include <unistd.h>

int main() {
  while (::write(1, ".", 1) == 1) {
#pragma omp parallel for
    for (int part = 0; part < 2; ++part) {
      // Each step waits for the last, so that its speed does not depend on a sibling thread.
      unsigned long value = 3;
      for (long round = 0; round < 1'000'000; ++round) {
        value *= value;
        asm volatile("" : "+r"(value));
      }
    }
  }
}
