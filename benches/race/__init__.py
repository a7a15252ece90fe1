"""weald beside its peers, through the Python API. Run it with `make race`."""
