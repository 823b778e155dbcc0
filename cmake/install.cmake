if(SINEW_BUNDLE)
  set(CMAKE_INSTALL_LIBDIR lib)
  set(CMAKE_INSTALL_DOCDIR licenses/sinew)
endif()
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(sinew_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
install(TARGETS sinew_cli sinew_command)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(SKBUILD)
  set_target_properties(sinew PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/sinew)
  install(TARGETS sinew EXPORT sinew FILE_SET HEADERS)
  install(EXPORT sinew NAMESPACE sinew:: FILE sinewConfig.cmake DESTINATION ${package_dir})
  write_basic_package_version_file(${PROJECT_BINARY_DIR}/sinewConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${PROJECT_BINARY_DIR}/sinewConfigVersion.cmake DESTINATION ${package_dir})
  file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  configure_file(cmake/sinew.pc.in sinew.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/sinew.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endif()

# With a toolchain of its own, Sinew installs private copies of its libraries. A program can then link it with the
# system's compiler, and the installation does not depend on the checkout.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so
  OUTPUT_VARIABLE cxx_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
if(SINEW_BUNDLE OR (IS_ABSOLUTE "${cxx_runtime}" AND NOT cxx_runtime MATCHES "^/(usr/)?lib" AND NOT SINEW_SANITIZE))
  find_program(PATCHELF patchelf)
  foreach(setting PATCHELF CMAKE_NM CMAKE_OBJDUMP CMAKE_STRIP CMAKE_INSTALL_BINDIR CMAKE_INSTALL_LIBDIR CMAKE_INSTALL_DOCDIR
      PROJECT_VERSION)
    install(CODE "set(${setting} \"${${setting}}\")")
  endforeach()
  install(SCRIPT cmake/bundle.cmake)
endif()
