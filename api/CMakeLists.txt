add_library(tpcheck_api SHARED commands.cpp report.cpp tensor.cpp)
add_library(tpcheck::tpcheck ALIAS tpcheck_api)
file(GLOB headers CONFIGURE_DEPENDS include/tpcheck/*.h)
target_sources(tpcheck_api PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${headers})
target_compile_features(tpcheck_api INTERFACE cxx_std_17)
target_link_libraries(tpcheck_api PRIVATE tpcheck_cli)
# RapidCheck, and the templates that the layers instantiate, stay out of sight of a program that has its own.
target_link_options(tpcheck_api PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(tpcheck_api PROPERTIES OUTPUT_NAME tpcheck EXPORT_NAME tpcheck VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
