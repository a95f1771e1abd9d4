# Defines the library tpcheck::tpcheck, the program tpcheck::command and the function tpcheck_add_tests.
include(${CMAKE_CURRENT_LIST_DIR}/tpcheckTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/TpcheckTests.cmake)
