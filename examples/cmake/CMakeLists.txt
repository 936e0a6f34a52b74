#   clfarm c-library clfarm      # once; a real project commits that folder
#   cmake -B build && cmake --build build
#   build/bin/powers
#   cmake --install build --prefix anywhere
cmake_minimum_required(VERSION 3.18...3.25)
project(powers VERSION 1.0 LANGUAGES C)

if(NOT EXISTS "${PROJECT_SOURCE_DIR}/clfarm/CMakeLists.txt")
  message(FATAL_ERROR "First run this in ${PROJECT_SOURCE_DIR}: clfarm c-library clfarm")
endif()
add_subdirectory(clfarm)

# The build folder is laid out as an installation is, so the program runs from both.
add_executable(powers main.c)
target_link_libraries(powers PRIVATE clfarm::clfarm)
set_target_properties(powers PROPERTIES RUNTIME_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/bin>")
install(TARGETS powers DESTINATION bin)

foreach(file powers.cl power.h)
  configure_file(kernels/${file} share/powers/kernels/${file} COPYONLY)
endforeach()
install(DIRECTORY kernels DESTINATION share/powers)

# This asks the farm. To take a published release, write LOCK clfarm.lock in place of PROJECT.
clfarm_add_binaries(powers_binaries
  PROJECT clfarm.toml
  OUTPUT_DIRECTORY share/powers/binaries
  DESTINATION share/powers/binaries)

set(CPACK_GENERATOR TGZ)
include(CPack)
