tpcheck_layer(program . PUBLIC tpcheck_data PRIVATE nlohmann_json::nlohmann_json)

# The standard library, as a string literal.
file(READ standard.tp standard_library)
file(CONFIGURE OUTPUT standard_library.inc CONTENT "R\"tp(@standard_library@)tp\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS standard.tp)

# The shipped machines, as pairs of a name and a string literal.
file(GLOB machine_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/machines/*.json)
foreach(file ${machine_files})
  cmake_path(GET file STEM name)
  file(READ ${file} text)
  string(APPEND machines "{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT machines.inc CONTENT "@machines@" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${machine_files})
target_include_directories(tpcheck_program PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
