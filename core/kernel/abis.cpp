#include "core/kernel/abis.h"

namespace runslot {

Strings nodeAbis() {
#if defined(__x86_64__)
  return {"SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"};
#elif defined(__aarch64__)
  return {"SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"};
#elif defined(__s390x__)
  return {"SCMP_ARCH_S390X", "SCMP_ARCH_S390"};
#elif defined(__powerpc64__) && __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
  return {"SCMP_ARCH_PPC64", "SCMP_ARCH_PPC"};
#else
  return {};  // the native one is always in a profile
#endif
}

}  // namespace runslot
