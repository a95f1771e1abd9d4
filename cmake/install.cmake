# What `cmake --install` writes: the command, the C++ library, and the package that `find_package(tpcheck)` reads.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tpcheck)

set_target_properties(tpcheck PROPERTIES EXPORT_NAME command)
install(TARGETS tpcheck tpcheck_api EXPORT tpcheck FILE_SET HEADERS)
install(EXPORT tpcheck NAMESPACE tpcheck:: FILE tpcheckTargets.cmake DESTINATION ${package_folder})

write_basic_package_version_file(tpcheckConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/tpcheckConfig.cmake cmake/TpcheckTests.cmake ${PROJECT_BINARY_DIR}/tpcheckConfigVersion.cmake
  DESTINATION ${package_folder})
