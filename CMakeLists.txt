cmake_minimum_required(VERSION 3.21)
project(runslot VERSION 0.4.0 LANGUAGES CXX
  DESCRIPTION "CPU grants, perf_event isolation and exact usage for batch jobs")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -D_FORTIFY_SOURCE=2")

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(RUNSLOT_WERROR "Treat warnings as errors" OFF)
# Each unit compiles much of the JSON library anew, which takes longer than our own code. Turn this
# off for quicker builds after small edits.
option(CMAKE_UNITY_BUILD "Compile each library as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

set(warnings -Wall -Wextra -Wconversion -Wshadow -Wno-missing-field-initializers
  $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>  # GCC 11 and 12 misjudge std::optional
  $<$<BOOL:${RUNSLOT_WERROR}>:-Werror>)
add_compile_options(${warnings}
  -fno-semantic-interposition -fstack-protector-strong -ffunction-sections -fdata-sections)
# GCC then rounds numbers inline, and the wrapper and the hook start without loading libm.
add_compile_options(-fno-math-errno -fno-trapping-math)
add_link_options(LINKER:--gc-sections LINKER:-z,relro,-z,now)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Code that runs together then lies together, and each start maps fewer pages. The optimiser's
  # warnings come at link time.
  set(CMAKE_INTERPROCEDURAL_OPTIMIZATION_RELEASE ON)
  add_link_options(-flto-partition=one ${warnings})
endif()
add_compile_definitions(JSON_NO_IO RUNSLOT_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

add_subdirectory(core)
add_subdirectory(reports)
add_subdirectory(shim)
add_subdirectory(hook)
add_subdirectory(htcondor)
add_subdirectory(cli)
add_subdirectory(packaging)
if(BUILD_TESTING)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
