#pragma once

namespace runslot {

// A shared library that is loaded when it is first needed. Our programs start six times for each
// container, and loading what they seldom call would take three times as long as the start itself.
class SharedLibrary {
 public:
  explicit constexpr SharedLibrary(const char* file) : file_(file) {}

  // Throws if the library or the function is missing.
  [[nodiscard]] void* find(const char* function);

 private:
  const char* file_;
  void* handle_ = nullptr;
};

// A function of such a library. It is called as the function itself is.
template <typename Function>
class Imported {
 public:
  constexpr Imported(SharedLibrary& library, const char* name) : library_(library), name_(name) {}

  operator Function*() {
    if (function_ == nullptr) function_ = reinterpret_cast<Function*>(library_.find(name_));
    return function_;
  }

 private:
  SharedLibrary& library_;
  const char* name_;
  Function* function_ = nullptr;
};

// Declares `name` as an imported function, with the type from the library's header.
#define RUNSLOT_IMPORT(library, name) constinit Imported<decltype(::name)> name(library, #name)

}  // namespace runslot
