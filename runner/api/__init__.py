"""What `import treadle` exposes."""
