"""Moving a model between devices and frameworks. It needs nothing else of the package, so the command can run it."""
