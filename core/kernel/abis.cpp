#include "core/kernel/abis.h"

#include <seccomp.h>

namespace runslot {

Strings nodeAbis() {
  switch (seccomp_arch_native()) {
    case SCMP_ARCH_X86_64: return {"SCMP_ARCH_X86_64", "SCMP_ARCH_X86", "SCMP_ARCH_X32"};
    case SCMP_ARCH_AARCH64: return {"SCMP_ARCH_AARCH64", "SCMP_ARCH_ARM"};
    case SCMP_ARCH_S390X: return {"SCMP_ARCH_S390X", "SCMP_ARCH_S390"};
    case SCMP_ARCH_PPC64: return {"SCMP_ARCH_PPC64", "SCMP_ARCH_PPC"};
    default: return {};  // the native one is always in a profile
  }
}

}  // namespace runslot
