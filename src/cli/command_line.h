#pragma once

#include "sinew/error.h"
#include "train/python.h"

/// The whole command, in a library, so that Python can host it too. If not, `python` is null. Gives the exit status.
extern "C" SINEW_API int sinew_command(int argc, char** argv, sinew::train::Python python);
