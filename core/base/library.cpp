#include "core/base/library.h"

#include <dlfcn.h>

#include "core/base/error.h"

namespace runslot {

void* SharedLibrary::find(const char* function) {
  if (handle_ == nullptr) handle_ = ::dlopen(file_, RTLD_LAZY);
  if (void* found = handle_ == nullptr ? nullptr : ::dlsym(handle_, function)) return found;
  throw Error(fmt::format("cannot load {}: {}", file_, ::dlerror()),
              "install or upgrade the package that has it");
}

}  // namespace runslot
