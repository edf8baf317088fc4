"""The named data sets: their catalogue, downloads and generators."""
