# One library for each folder, lowest first. A folder may include only those before it.
set(below nlohmann_json::nlohmann_json ${small_libraries})
foreach(folder base kernel condor ledger node usage policy spec lifecycle)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/kernel/(hwloc|sdbus)\\.cpp$")
  add_library(runslot_${folder} STATIC ${sources})
  target_link_libraries(runslot_${folder} PUBLIC ${below})
  set(below runslot_${folder})
endforeach()

# What does not link statically, and so is for `runslot` alone.
add_library(runslot_dynamic STATIC kernel/hwloc.cpp kernel/sdbus.cpp)
target_link_libraries(runslot_dynamic PUBLIC runslot_kernel PkgConfig::hwloc PkgConfig::systemd)
