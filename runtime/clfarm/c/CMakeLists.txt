# Written by `clfarm c-library`. Use it with add_subdirectory(), and link clfarm::clfarm.
#
#   clfarm_add_binaries(<target>
#       LOCK <clfarm.lock> [MIRROR <url or folder>] | PROJECT <clfarm.toml> | RECORDING <folder>...
#       [DEVICES <text>...] [FAMILIES <text>...]
#       [OUTPUT_DIRECTORY <folder>] [DESTINATION <folder> [COMPONENT <name>]] [REQUIRED])
#
# adds a target that fills OUTPUT_DIRECTORY with binaries, from a release or from the farm, and
# installs them in DESTINATION. It fetches again when the lock or the project has changed.
# If clfarm is not found (see CLFARM_EXECUTABLE), or the release or the farm cannot be reached,
# the build goes on with no binaries, unless REQUIRED is given.
cmake_minimum_required(VERSION 3.18...3.25)

function(clfarm_add_binaries target)
  cmake_parse_arguments(PARSE_ARGV 1 arg REQUIRED
    "LOCK;MIRROR;PROJECT;OUTPUT_DIRECTORY;DESTINATION;COMPONENT" "RECORDING;DEVICES;FAMILIES")
  set(origins "")
  foreach(keyword LOCK PROJECT RECORDING)
    if(DEFINED arg_${keyword})
      list(APPEND origins ${keyword})
    endif()
  endforeach()
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "clfarm_add_binaries: unknown argument ${arg_UNPARSED_ARGUMENTS}")
  elseif(DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "clfarm_add_binaries: ${arg_KEYWORDS_MISSING_VALUES} needs a value")
  elseif(NOT origins MATCHES "^[A-Z]+$")
    message(FATAL_ERROR "clfarm_add_binaries: give one of LOCK, PROJECT and RECORDING")
  elseif(DEFINED arg_MIRROR AND NOT DEFINED arg_LOCK)
    message(FATAL_ERROR "clfarm_add_binaries: MIRROR needs LOCK")
  elseif(DEFINED arg_FAMILIES AND DEFINED arg_LOCK)
    message(FATAL_ERROR "clfarm_add_binaries: FAMILIES cannot be used with LOCK, since the "
      "release already has its families. Use DEVICES to choose among them.")
  endif()

  find_program(CLFARM_EXECUTABLE clfarm DOC "The clfarm program, or OFF to prebuild nothing")
  if(NOT CLFARM_EXECUTABLE)
    set(cause "clfarm was not found")
    if(NOT CLFARM_EXECUTABLE MATCHES "NOTFOUND$")
      set(cause "clfarm is turned off")
    endif()
    set(remedy "To prebuild, install it and configure with -DCLFARM_EXECUTABLE=PATH.")
    if(arg_REQUIRED)
      message(FATAL_ERROR "${cause}, and ${target} requires it. ${remedy}")
    endif()
    message(STATUS "${cause}, so kernels will be compiled at run time. ${remedy}")
    add_custom_target(${target})
    return()
  endif()

  set(folder "${arg_OUTPUT_DIRECTORY}")
  if(folder STREQUAL "")
    set(folder clfarm-binaries)
  endif()
  if(NOT folder MATCHES "^\\$<")
    get_filename_component(folder "${folder}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  set(scratch "${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.clfarm")
  # It runs at every build, since only clfarm knows which headers a kernel reads.
  add_custom_target(${target} ALL
    COMMAND "${CMAKE_COMMAND}" "-DCLFARM=${CLFARM_EXECUTABLE}" "-DNAME=${target}"
      "-DFOLDER=${folder}" "-DSCRATCH=${scratch}" "-DREQUIRED=${arg_REQUIRED}"
      "-DLOCK=${arg_LOCK}" "-DMIRROR=${arg_MIRROR}" "-DPROJECT=${arg_PROJECT}"
      "-DRECORDING=${arg_RECORDING}" "-DDEVICES=${arg_DEVICES}" "-DFAMILIES=${arg_FAMILIES}"
      -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
  set_target_properties(${target} PROPERTIES ADDITIONAL_CLEAN_FILES "${scratch}")
  if(DEFINED arg_DESTINATION)
    set(component "")
    if(DEFINED arg_COMPONENT)
      set(component COMPONENT "${arg_COMPONENT}")
    endif()
    install(DIRECTORY "${folder}/" DESTINATION "${arg_DESTINATION}" ${component} OPTIONAL
      PATTERN ".clfarm-cmake" EXCLUDE)
  endif()
endfunction()

# The names in a folder that match. The folder's own path may have wildcard characters.
function(_clfarm_glob result folder pattern)
  string(REGEX REPLACE "[[*?]" "[\\0]" escaped "${folder}")
  file(GLOB names RELATIVE "${folder}" ${ARGN} "${escaped}/${pattern}")
  set(${result} "${names}" PARENT_SCOPE)
endfunction()

# The command of such a target, with the variables that are given to it above.
function(_clfarm_fill_folder)
  # The marker lists the target and what it wrote. Nothing else is ever deleted.
  set(marker "${FOLDER}/.clfarm-cmake")
  set(listed "")
  if(EXISTS "${marker}")
    file(READ "${marker}" listed)
  endif()
  _clfarm_glob(present "${FOLDER}" *)
  list(REMOVE_ITEM present .clfarm-cmake)
  foreach(entry IN LISTS present)
    if(NOT entry IN_LIST listed OR NOT listed MATCHES "^([^;]*)" OR NOT CMAKE_MATCH_1 STREQUAL NAME)
      message(FATAL_ERROR "${FOLDER} has ${entry}, which ${NAME} did not write. "
        "Move it away, or give ${NAME} an OUTPUT_DIRECTORY of its own.")
    endif()
  endforeach()

  list(TRANSFORM DEVICES PREPEND --device=)
  list(TRANSFORM FAMILIES PREPEND --family=)
  list(TRANSFORM RECORDING PREPEND --recording=)
  set(programs ${RECORDING} ${PROJECT})
  if(NOT LOCK STREQUAL "")
    set(programs "--lock=${LOCK}")
  endif()
  execute_process(COMMAND "${CLFARM}" digest ${programs}
    OUTPUT_VARIABLE digest RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${CLFARM} could not read the programs of ${NAME}: ${status}")
  elseif(NOT MIRROR STREQUAL "")
    list(APPEND programs "--from=${MIRROR}")
  endif()
  set(inputs "${digest};${programs};${DEVICES};${FAMILIES};${FOLDER}")
  if(EXISTS "${SCRATCH}/inputs")
    file(READ "${SCRATCH}/inputs" earlier)
    if(earlier STREQUAL inputs AND listed STREQUAL "${NAME};${present}")
      return()
    endif()
  endif()

  set(fresh "${SCRATCH}/binaries")
  file(REMOVE_RECURSE "${SCRATCH}")
  file(MAKE_DIRECTORY "${fresh}")
  set(status 0)
  if(LOCK STREQUAL "")
    execute_process(COMMAND "${CLFARM}" submit ${programs} ${DEVICES} ${FAMILIES}
      RESULT_VARIABLE status)
  endif()
  if(status EQUAL 0)
    # Otherwise clfarm advises setting this to a folder that is about to go.
    set(ENV{CLFARM_PATH} "${fresh}")
    execute_process(
      COMMAND "${CLFARM}" install ${programs} ${DEVICES} --all-devices "--dest=${fresh}"
      RESULT_VARIABLE status)
  endif()
  _clfarm_glob(made "${fresh}" *)
  # Status 3 means that the release or the farm cannot be reached, as in an offline package build.
  if(NOT status MATCHES "^[03]$")
    message(FATAL_ERROR "clfarm could not make ${NAME}; see its message above. "
      "To build without prebuilt binaries, configure with -DCLFARM_EXECUTABLE=OFF.")
  elseif(REQUIRED AND (status EQUAL 3 OR made STREQUAL ""))
    message(FATAL_ERROR "${NAME} is REQUIRED, but clfarm did not get its binaries.")
  elseif(status EQUAL 3 OR made STREQUAL "")
    message(WARNING "clfarm did not get the binaries of ${NAME}, "
      "so kernels will be compiled at run time. The next build tries again.")
  endif()

  foreach(entry IN LISTS present)
    file(REMOVE_RECURSE "${FOLDER}/${entry}")
  endforeach()
  file(WRITE "${marker}" "${NAME};${made}")
  file(COPY "${fresh}/" DESTINATION "${FOLDER}")
  file(REMOVE_RECURSE "${fresh}")
  if(status EQUAL 0 AND NOT made STREQUAL "")
    file(WRITE "${SCRATCH}/inputs" "${inputs}")
  endif()
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  _clfarm_fill_folder()
  return()
endif()

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(clfarm C)
elseif(NOT CMAKE_C_COMPILER_LOADED AND NOT CMAKE_CXX_COMPILER_LOADED)
  enable_language(C)
endif()
find_package(OpenCL REQUIRED)
find_package(Threads REQUIRED)

_clfarm_glob(clfarm_sources "${CMAKE_CURRENT_SOURCE_DIR}" clfarm*.c CONFIGURE_DEPENDS)
add_library(clfarm STATIC ${clfarm_sources})
add_library(clfarm::clfarm ALIAS clfarm)
if(NOT CMAKE_C_COMPILER_LOADED)
  # A C++ project may have no C compiler, or one for another target.
  set_source_files_properties(${clfarm_sources} PROPERTIES LANGUAGE CXX)
endif()
set_target_properties(clfarm PROPERTIES C_STANDARD 99 POSITION_INDEPENDENT_CODE ON)
target_include_directories(clfarm PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
target_link_libraries(clfarm PUBLIC OpenCL::OpenCL PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
if(NOT MSVC)
  # A lookup hashes megabytes, and with no build type CMake does not optimise.
  target_compile_options(clfarm PRIVATE $<$<STREQUAL:$<CONFIG>,>:-O2>)
endif()
