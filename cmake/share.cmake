# Installs the files that Sinew needs at run time in share/sinew, under their paths in the source tree. They are the
# sources that `sinew build-torch` and `sinew build-data` compile, the Python hosts, the simulators, the reports' pages,
# the demo policy, a unit for systemd, and the cases of `sinew doctor`.
file(GLOB_RECURSE shared_files RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  src/data/module/* src/inspect/page/*
  python/sinew/_hosts/*.py python/sinew/_porting/*.py
  python/sinew_sim/*.py python/sinew_sim/*.css python/sinew_sim/*.html python/sinew_sim/*.xml
  examples/systemd/* examples/random/* examples/self-test/* examples/tabletop/checkpoint/*)
foreach(file IN LISTS shared_files sinew_torch_files)
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ${file} DESTINATION share/sinew/${folder})
endforeach()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/sinew)
foreach(folder examples python src)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/sinew/${folder} SYMBOLIC)
endforeach()
