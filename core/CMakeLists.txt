file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(runslot_core STATIC ${sources})
# fmt is header-only here, so that a package built on one release of a distribution runs on the next.
target_link_libraries(runslot_core PUBLIC nlohmann_json::nlohmann_json fmt::fmt-header-only)
# Without this, fmt brings in the C++ locales, which each start of a program would set up.
target_compile_definitions(runslot_core PUBLIC "FMT_STATIC_THOUSANDS_SEPARATOR=','")
target_include_directories(runslot_core SYSTEM PUBLIC ${loaded_INCLUDE_DIRS})
