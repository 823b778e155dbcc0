#pragma once

#include <stdexcept>
#include <string>

#include "interface.h"

namespace sinew::data::raw {

Failure open_table(const char* path, Table** table);
Failure open_video(const char* path, Video** video);
Failure make_decoder(Decoder** decoder);

template <class Work>
Failure guarded(const Work& work) {
  thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace sinew::data::raw
