"""The workloads in other frameworks. Each function gives a step: a batch in, its loss out."""
