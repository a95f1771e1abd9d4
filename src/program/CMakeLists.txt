tpcheck_layer(program . PUBLIC tpcheck_data PRIVATE nlohmann_json::nlohmann_json)

# The standard library, as a string literal.
file(READ standard.tp standard_library)
file(CONFIGURE OUTPUT standard_library.inc CONTENT "R\"tp(@standard_library@)tp\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS standard.tp)

file(GLOB machines CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/machines/*.json)
tpcheck_embed(tpcheck_program machines.inc ${machines})
