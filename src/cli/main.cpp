#include "cli/command_line.h"

int main(int argc, char** argv) { return sinew_command(argc, argv, /*python=*/nullptr); }
