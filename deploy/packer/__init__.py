"""What deploy/package runs: makes the bundle and the packages from a build tree."""
