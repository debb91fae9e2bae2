# None of this is on a container's way, and it builds in half the time.
add_compile_options($<$<CONFIG:Release>:-O1>)

file(READ page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page.html)
file(CONFIGURE OUTPUT page_template.cpp @ONLY CONTENT [[
namespace runslot {
extern const char* const kPageTemplate = R"page(@page@)page";
}
]])

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(runslot_reports STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp)
target_include_directories(runslot_reports SYSTEM PRIVATE ${mustache_folder})
target_link_libraries(runslot_reports PUBLIC runslot_core)
