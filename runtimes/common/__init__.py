"""What every backend shares. Nothing here imports a framework other than NumPy."""
