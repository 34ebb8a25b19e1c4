"""Work spread over MPI ranks."""
