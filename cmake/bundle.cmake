# Runs at install time. Copies the libraries that are not the system's to lib/sinew-private, so that the result can be moved.
#
# They and their symbols are renamed, since Python or a robot's program may have loaded another libstdc++ or OpenSSL. Two libstdc++ that
# share symbols number their locale's facets differently, and crash. libgcc_s stays the system's: unwinders do not mix.
cmake_policy(VERSION 3.25...4.4)
get_filename_component(root $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX} ABSOLUTE)
foreach(folder BINDIR LIBDIR DOCDIR)
  if(IS_ABSOLUTE ${CMAKE_INSTALL_${folder}})
    set(${folder} $ENV{DESTDIR}${CMAKE_INSTALL_${folder}})
  else()
    set(${folder} ${root}/${CMAKE_INSTALL_${folder}})
  endif()
endforeach()
set(private ${LIBDIR}/sinew-private)
file(GLOB modules ${root}/_native*.so ${LIBDIR}/libsinew_command.so ${LIBDIR}/libsinew.so.${PROJECT_VERSION})
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${BINDIR}/sinew MODULES ${modules} RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^libgcc_s" "^libsinew_command" POST_EXCLUDE_REGEXES "^/(usr/)?lib" CONFLICTING_DEPENDENCIES_PREFIX conflicts)
foreach(name IN LISTS conflicts_FILENAMES)
  list(GET conflicts_${name} 0 library)
  list(APPEND libraries ${library})
endforeach()

function(patch file)
  execute_process(COMMAND ${PATCHELF} ${ARGN} ${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# conda keeps a record of each package's files, and its licence where it unpacked it.
function(copy_licence library)
  cmake_path(GET library FILENAME name)
  cmake_path(GET library PARENT_PATH folder)
  file(GLOB records ${folder}/../conda-meta/*.json)
  foreach(record IN LISTS records)
    file(READ ${record} text)
    string(FIND "${text}" "\"lib/${name}\"" at)
    if(at EQUAL -1)
      continue()
    endif()
    foreach(key name version license extracted_package_dir)
      string(JSON package_${key} ERROR_VARIABLE absent GET "${text}" ${key})
    endforeach()
    file(WRITE ${DOCDIR}/${package_name}/README
      "${package_name} ${package_version}, as conda-forge builds it. Licence: ${package_license}\n")
    if(EXISTS ${package_extracted_package_dir}/info/licenses)
      file(COPY ${package_extracted_package_dir}/info/licenses/ DESTINATION ${DOCDIR}/${package_name})
    endif()
  endforeach()
endfunction()

# conda writes its folder into a library, and OpenSSL, curl and Kerberos look there for settings, certificates and plug-ins.
# On the user's machine anyone might make that folder, so it becomes one of the same length that cannot exist.
function(forget_folder library copy)
  get_filename_component(folder ${library}/../.. ABSOLUTE)
  if(NOT EXISTS ${folder}/conda-meta)
    return()
  endif()
  string(LENGTH ${folder} length)
  string(REPEAT / ${length} slashes)
  string(SUBSTRING /dev/null${slashes} 0 ${length} nowhere)
  string(REGEX REPLACE "[][\\|.*^$]" "\\\\\\0" pattern ${folder})
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C sed -i "s|${pattern}/|${nowhere}/|g" ${copy}
    COMMAND_ERROR_IS_FATAL ANY)
endfunction()

if(NOT libraries)
  return()
endif()
if(NOT PATCHELF)
  message(FATAL_ERROR "Installing needs patchelf, to give Sinew private copies of its libraries")
endif()

message(STATUS "Installing private copies of the libraries: ${private}")
file(MAKE_DIRECTORY ${private})
foreach(library IN LISTS libraries)
  cmake_path(GET library FILENAME name)
  string(REGEX REPLACE "^lib" "libsinew-" own_name ${name})
  file(COPY_FILE ${library} ${private}/${own_name})
  execute_process(COMMAND ${CMAKE_STRIP} --strip-unneeded ${private}/${own_name} COMMAND_ERROR_IS_FATAL ANY)
  forget_folder(${library} ${private}/${own_name})
  patch(${private}/${own_name} --set-soname ${own_name})
  copy_licence(${library})
  list(APPEND copies ${private}/${own_name})
  list(APPEND renames --replace-needed ${name} ${own_name})
endforeach()

execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only --without-symbol-versions ${copies}
  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [BDRTVWiu] [^\n]+" symbols "${table}")
# A process must have only one operator new and delete, and one record of the exceptions in flight, since objects and
# exceptions pass between Sinew and its caller.
list(FILTER symbols EXCLUDE REGEX "^ . (_Zn[wa]m|_Zd[la]Pv|__cxa_get_globals)")
list(TRANSFORM symbols REPLACE "^ . (.+)$" "\\1 sinew_\\1")
list(REMOVE_DUPLICATES symbols)
list(JOIN symbols "\n" symbols)
file(WRITE ${private}/symbols.txt "${symbols}\n")

foreach(file IN LISTS copies modules ITEMS ${BINDIR}/sinew)
  cmake_path(GET file PARENT_PATH folder)
  file(RELATIVE_PATH to_libraries ${folder} ${LIBDIR})
  if(NOT to_libraries)
    set(to_libraries .)
  endif()
  # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH.
  patch(${file} --force-rpath --set-rpath "$ORIGIN/${to_libraries}/sinew-private:$ORIGIN/${to_libraries}")
  patch(${file} ${renames})
  patch(${file} --rename-dynamic-symbols ${private}/symbols.txt)
endforeach()
file(REMOVE ${private}/symbols.txt)
