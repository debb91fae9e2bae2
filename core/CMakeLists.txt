# What does not link statically, and so is for `runslot` alone.
set(dynamic kernel/hwloc.cpp kernel/sdbus.cpp)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
list(REMOVE_ITEM sources ${dynamic})
add_library(runslot_core STATIC ${sources})
target_link_libraries(runslot_core PUBLIC nlohmann_json::nlohmann_json ${small_libraries})

add_library(runslot_dynamic STATIC ${dynamic})
target_link_libraries(runslot_dynamic PUBLIC runslot_core PkgConfig::hwloc PkgConfig::systemd)
