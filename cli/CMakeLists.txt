# None of this is on a container's way, and it builds in half the time.
add_compile_options($<$<CONFIG:Release>:-O1>)

file(READ reports/page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS reports/page.html)
file(CONFIGURE OUTPUT page_template.cpp @ONLY CONTENT [[
namespace runslot {
extern const char* const kPageTemplate = R"page(@page@)page";
}
]])

file(GLOB sources CONFIGURE_DEPENDS text/*.cpp setup/*.cpp reports/*.cpp)
add_library(runslot_cli STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp)
target_include_directories(runslot_cli SYSTEM PRIVATE ${mustache_folder})
target_link_libraries(runslot_cli PUBLIC runslot_core)

file(GLOB sources CONFIGURE_DEPENDS *.cpp doctor/*.cpp)
add_executable(runslot ${sources})
target_link_libraries(runslot PRIVATE runslot_cli CLI11::CLI11)
# `runslot run` starts once for each job.
runslot_link_for_quick_starts(runslot)
