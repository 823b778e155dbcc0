include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# A program gets one libstdc++. If Sinew was built with a toolchain of its own, that one is newer than the
# system's, so programs that link Sinew must use it too.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so
  OUTPUT_VARIABLE cxx_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
if(IS_ABSOLUTE "${cxx_runtime}" AND NOT cxx_runtime MATCHES "^/(usr/)?lib")
  file(REAL_PATH ${cxx_runtime} cxx_runtime)
  target_link_libraries(sinew INTERFACE $<INSTALL_INTERFACE:${cxx_runtime}>)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sinew)
install(TARGETS sinew EXPORT sinew FILE_SET HEADERS)
file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(sinew_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
install(TARGETS sinew_cli sinew_command)
install(EXPORT sinew NAMESPACE sinew:: FILE sinewConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/sinewConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/sinewConfigVersion.cmake DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
