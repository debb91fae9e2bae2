# Header-only, so that a package built on one release of a distribution runs on the next.
set(below runslot_lifecycle fmt::fmt-header-only)
foreach(part text:text commands:. setup:setup doctor:doctor)
  string(REPLACE ":" ";" part ${part})
  list(POP_FRONT part name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(runslot_${name} STATIC ${sources})
  target_link_libraries(runslot_${name} PUBLIC ${below})
  # None of this is on a container's way, and it builds in half the time.
  target_compile_options(runslot_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
  set(below runslot_${name})
endforeach()

add_executable(runslot main.cpp)
target_link_libraries(runslot PRIVATE ${below} runslot_dynamic CLI11::CLI11)
target_compile_options(runslot PRIVATE $<$<CONFIG:Release>:-O1>)
# Under the systemd driver the shim executes it twice for each container.
target_link_options(runslot PRIVATE $<$<BOOL:${RUNSLOT_STATIC}>:-static-libstdc++ -static-libgcc>)
