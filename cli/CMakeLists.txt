# None of this is on a container's way, and it builds in half the time.
add_compile_options($<$<CONFIG:Release>:-O1>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources main.cpp)
add_library(runslot_cli STATIC ${sources})
# Header-only, so that a package built on one release of a distribution runs on the next.
target_link_libraries(runslot_cli PUBLIC runslot_dynamic fmt::fmt-header-only)

add_executable(runslot main.cpp)
target_link_libraries(runslot PRIVATE runslot_cli CLI11::CLI11)
# Under the systemd driver the shim executes it twice for each container.
target_link_options(runslot PRIVATE $<$<BOOL:${RUNSLOT_STATIC}>:-static-libstdc++ -static-libgcc>)
