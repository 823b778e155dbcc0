# The files that Sinew needs when it runs go to share/sinew, under their paths in the source tree: what
# `sinew build-torch` and `build-data` compile, the torch back end's scripts, the simulators, the reports' pages,
# the demo policy, and the cases of `sinew doctor`.
file(GLOB_RECURSE shared_files RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  python/sinew/_torch_*.py python/sinew/_porting/*.py src/data/module/* src/inspect/page/* examples/random/* examples/tabletop/checkpoint/*
  python/sinew_sim/*.py python/sinew_sim/*.css python/sinew_sim/*.html python/sinew_sim/*.xml tests/data/groot/* tests/data/lerobot/pi0-fine-tune-normalised-images/*
  tests/data/lerobot/*.png tests/data/lerobot/*.jpg)
foreach(file IN LISTS shared_files sinew_torch_files)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file FILENAME name)
  file(REAL_PATH ${file} source)  # A wheel holds no links.
  install(FILES ${source} DESTINATION share/sinew/${folder} RENAME ${name})
endforeach()

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/sinew)
foreach(folder examples python src tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/sinew/${folder} SYMBOLIC)
endforeach()
