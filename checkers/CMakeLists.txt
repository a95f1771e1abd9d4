tpcheck_layer(rules rules PUBLIC tpcheck_reference tpcheck_rdu PRIVATE tpcheck_kernels)
tpcheck_layer(solver solver PUBLIC tpcheck_program PRIVATE tpcheck_rules PkgConfig::z3)
tpcheck_layer(conform conform PUBLIC tpcheck_rules tpcheck_device)
tpcheck_layer(witness witness PUBLIC tpcheck_conform PRIVATE tpcheck_kernels rapidcheck)
tpcheck_layer(prove prove PUBLIC tpcheck_rules tpcheck_solver PRIVATE tpcheck_witness)
tpcheck_layer(fuzz fuzz PUBLIC tpcheck_witness PRIVATE rapidcheck)
tpcheck_layer(report report PUBLIC tpcheck_numeric PRIVATE nlohmann_json::nlohmann_json)
tpcheck_layer(audit audit PUBLIC tpcheck_prove tpcheck_report tpcheck_device)
tpcheck_layer(commands commands PUBLIC tpcheck_audit tpcheck_fuzz tpcheck_kernels)

set_source_files_properties(report/report.cpp PROPERTIES COMPILE_DEFINITIONS TPCHECK_VERSION="${PROJECT_VERSION}")
set_source_files_properties(commands/audit.cpp PROPERTIES COMPILE_DEFINITIONS
  "TPCHECK_Z3_VERSION=\"${z3_VERSION}\"")
set_source_files_properties(audit/figures.cpp audit/storage.cpp audit/sensitivity.cpp PROPERTIES COMPILE_OPTIONS
  "-O3;-fno-trapping-math;-fopenmp-simd")

tpcheck_embed(tpcheck_report page.inc ${TPCHECK_CHART_JS} report/page.js report/page.css)
file(GLOB models CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/models/*.tp)
tpcheck_embed(tpcheck_audit models.inc ${models})
