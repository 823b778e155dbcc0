#pragma once

#include "sinew/error.h"

/// The whole command, in a library, so that Python can host it too. Gives the exit status.
extern "C" SINEW_API int sinew_command(int argc, char** argv, bool is_in_python);
