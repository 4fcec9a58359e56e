# diecast_add_model(<name> MODEL <description or model directory>
#                   [WEIGHTS <checkpoint> [WEIGHTS_PREFIX <prefix>] | SEED <n>] [EMBED_WEIGHTS]
#                   [TARGET cpu|cuda] [PRECISION <p>] [SET <key>=<json>...]
#                   [VERIFY [INPUT <tensors> [EXPECTED <tensors>]]])
#
# Creates the library <name>, with the header <name>.h and the namespace <name>. If there are weights, the
# macro <NAME>_WEIGHTS is the path of the packed file, as is the target's property DIECAST_WEIGHTS.
# EMBED_WEIGHTS links them in as well, for <name>::embedded_weights() of <name>_weights.h.
# VERIFY registers `diecast verify` as the test <name>.verify.
function(diecast_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "EMBED_WEIGHTS;VERIFY"
                        "MODEL;WEIGHTS;WEIGHTS_PREFIX;SEED;TARGET;PRECISION;INPUT;EXPECTED" SET)
  if(NOT arg_MODEL OR DEFINED arg_UNPARSED_ARGUMENTS OR NOT "${arg_TARGET}" MATCHES "^(cpu|cuda)?$")
    message(FATAL_ERROR "usage: diecast_add_model(${name} MODEL <path> [WEIGHTS <path>] [WEIGHTS_PREFIX <prefix>] "
                        "[SEED <n>] [EMBED_WEIGHTS] [TARGET cpu|cuda] [PRECISION <p>] [SET <key>=<json>...] "
                        "[VERIFY [INPUT <path> [EXPECTED <path>]]])")
  endif()
  if(NOT name MATCHES "^[a-z][a-z0-9]*(_[a-z0-9]+)*$")
    message(FATAL_ERROR "invalid model name '${name}': it becomes a C++ namespace; expected lower-case letters, digits and single underscores")
  endif()
  if(CMAKE_CURRENT_BINARY_DIR MATCHES "[\"\\\n;]")
    message(FATAL_ERROR "invalid build directory '${CMAKE_CURRENT_BINARY_DIR}' for the weights macro; expected no "
                        "double quote, backslash, semicolon or line break")
  endif()
  cmake_path(ABSOLUTE_PATH arg_MODEL)
  set(directory "${CMAKE_CURRENT_BINARY_DIR}/${name}.diecast")
  set(packed "${directory}/${name}.weights.safetensors")
  set(source "${directory}/${name}.cpp")

  list(TRANSFORM arg_SET PREPEND --set=)
  set(common "${arg_MODEL}" ${arg_SET} "--set=name=\"${name}\"")
  set(backend cpu)
  if("${arg_TARGET}" MATCHES cuda)
    if(NOT CMAKE_CUDA_COMPILER_LOADED)
      message(FATAL_ERROR "${name} has TARGET cuda, but the CUDA language is not enabled; add CUDA to the LANGUAGES of your project()")
    endif()
    set(backend cuda)
    list(APPEND common --target cuda)
    set(source "${directory}/${name}.cu")
  endif()
  if(arg_PRECISION)
    list(APPEND common --precision ${arg_PRECISION})
  endif()
  _diecast_list_dependencies(inputs "${arg_MODEL}")

  # The compiler does not rewrite unchanged files, so a stamp tells the build tool that it has run.
  set(outputs "${directory}/source.stamp")
  add_custom_command(OUTPUT "${outputs}" BYPRODUCTS "${source}" "${directory}/${name}.h"
    COMMAND Diecast::diecast compile ${common} -o "${directory}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${outputs}"
    DEPENDS Diecast::diecast ${inputs} COMMENT "Generating the source of ${name}" VERBATIM)
  add_library(${name} "${source}")
  target_include_directories(${name} PUBLIC "${directory}")
  target_compile_features(${name} PUBLIC cxx_std_20)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Flags.cmake")
  include("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${backend}_library.cmake")
  # CMake's default architecture predates the tensor core instructions.
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "^[3-7][0-9]$")
    set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "80;90")
  endif()

  set(weights)
  if(DEFINED arg_WEIGHTS)
    cmake_path(ABSOLUTE_PATH arg_WEIGHTS)
    _diecast_list_dependencies(inputs "${arg_WEIGHTS}")
    list(APPEND weights --weights "${arg_WEIGHTS}")
  endif()
  if(DEFINED arg_WEIGHTS_PREFIX)
    list(APPEND weights --weights-prefix "${arg_WEIGHTS_PREFIX}")
  endif()
  if(DEFINED arg_SEED)
    list(APPEND weights --seed ${arg_SEED})
  endif()
  if(weights OR arg_EMBED_WEIGHTS OR IS_DIRECTORY "${arg_MODEL}")
    # After the source, since compiling a model directory packs its own weights too.
    add_custom_command(OUTPUT "${packed}"
      COMMAND Diecast::diecast pack ${common} ${weights} -o "${packed}"
      DEPENDS ${inputs} "${directory}/source.stamp" COMMENT "Packing the weights of ${name}" VERBATIM)
    list(APPEND outputs "${packed}")
    string(TOUPPER ${name} upper_name)
    target_compile_definitions(${name} INTERFACE "${upper_name}_WEIGHTS=\"${packed}\"")
    set_target_properties(${name} PROPERTIES DIECAST_WEIGHTS "${packed}")
  endif()
  add_custom_target(${name}_generate DEPENDS ${outputs})
  add_dependencies(${name} ${name}_generate)

  if(arg_VERIFY)
    set(verify verify ${common} ${weights})
    foreach(key INPUT EXPECTED)
      if(DEFINED arg_${key})
        cmake_path(ABSOLUTE_PATH arg_${key})
        string(TOLOWER --${key} option)
        list(APPEND verify ${option} "${arg_${key}}")
      endif()
    endforeach()
    add_test(NAME ${name}.verify COMMAND Diecast::diecast ${verify})
  endif()

  if(arg_EMBED_WEIGHTS)
    foreach(suffix h cpp)
      configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/weights.${suffix}.in" "${directory}/${name}_weights.${suffix}" @ONLY)
    endforeach()
    target_sources(${name} PRIVATE "${directory}/${name}_weights.cpp")
    set_source_files_properties("${directory}/${name}_weights.cpp" PROPERTIES OBJECT_DEPENDS "${packed}")
  endif()
endfunction()

# Returns the files to depend on: a directory's contents, an index with its shards, or `path` itself.
function(_diecast_list_dependencies result path)
  if(path MATCHES "\\.index\\.json$")
    cmake_path(GET path PARENT_PATH path)
  endif()
  if(IS_DIRECTORY "${path}")
    file(GLOB path LIST_DIRECTORIES false CONFIGURE_DEPENDS "${path}/*")
  endif()
  set(${result} "${path}" PARENT_SCOPE)
endfunction()
