"""Files: HDF5 for our own objects, NumPy and CSV for other programs."""
