"""The process and its neighbours: cores, signals, locks and MPI."""
