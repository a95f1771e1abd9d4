tpcheck_layer(program . PUBLIC tpcheck_data)

# The standard library, as a string literal.
file(READ standard.tp standard_library)
file(CONFIGURE OUTPUT standard_library.inc CONTENT "R\"tp(@standard_library@)tp\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS standard.tp)
target_include_directories(tpcheck_program PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
