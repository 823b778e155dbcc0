# What the module is built from. Both sides compile in its digest, so the engine never talks to another version.
file(GLOB sinew_data_files CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*)
set(hashes "")
foreach(file IN LISTS sinew_data_files)
  file(SHA256 ${file} hash)
  string(APPEND hashes ${hash})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
string(SHA256 sinew_data_digest ${hashes})
