import os

# Set before torch loads: the programs under test are tiny, and a thread pool does not survive the oracle's forks.
for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
