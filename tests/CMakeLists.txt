add_executable(job job/job.cpp)
target_link_options(job PRIVATE -static-pie)
add_executable(allow-devices job/allow_devices.cpp)
add_executable(replay replay.cpp)
target_link_libraries(replay PRIVATE runslot_core)

find_package(GTest 1.11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(units ${sources})
target_compile_definitions(units PRIVATE RUNSLOT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_compile_options(units PRIVATE -O0 -U_FORTIFY_SOURCE)  # builds in a third of the time
target_link_libraries(units PRIVATE runslot_cli runslot_shim GTest::gmock GTest::gtest_main)

if(RUNSLOT_FUZZ)
  add_executable(fuzz fuzz/fuzz.cpp)
  target_link_libraries(fuzz PRIVATE runslot_cli runslot_shim)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

# For the compiler's warnings and the linter. The arm64 guest builds it for itself.
add_library(pmu OBJECT job/pmu.cpp)

# packaging/install-dependencies fetches the header. Without it, the tests of NVML are skipped.
find_path(nvml_folder nvml.h PATHS /opt/runslot-nvml/targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
if(nvml_folder)
  add_library(nvidia-ml SHARED job/nvml.cpp)
  target_include_directories(nvidia-ml SYSTEM PRIVATE ${nvml_folder})
  set_target_properties(nvidia-ml PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()

# All that the system tests need, so that they can begin before the units and the benchmarks are built.
add_custom_target(system-tests)
add_dependencies(system-tests runslot runslot-runtime runslot-hook runslot-job job allow-devices replay)
if(nvml_folder)
  add_dependencies(system-tests nvidia-ml)
endif()
