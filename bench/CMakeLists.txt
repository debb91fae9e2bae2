find_package(benchmark REQUIRED)

add_executable(bench-replay replay.cpp)
target_link_libraries(bench-replay PRIVATE runslot_core fmt::fmt-header-only)

add_executable(bench-decisions decisions.cpp)
target_compile_definitions(bench-decisions PRIVATE RUNSLOT_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
target_link_libraries(bench-decisions PRIVATE runslot_core benchmark::benchmark_main)

add_executable(bench-lending lending.cpp)
target_link_libraries(bench-lending PRIVATE runslot_core)

add_executable(bench-fit fit.cpp)
target_link_libraries(bench-fit PRIVATE runslot_reports)

add_executable(bench-caches caches.cpp)

find_package(OpenMP QUIET)
if(OpenMP_CXX_FOUND)
  add_executable(bench-barriers barriers.cpp)
  target_link_libraries(bench-barriers PRIVATE OpenMP::OpenMP_CXX)
endif()
