"""Jobs of our own on conda-forge's Open MPI and its CUDA-aware UCX, with a share for each rank."""

import subprocess

from place import ROOT, SKIPPED, Place, Results

MARK = 100

INSIDE = ROOT / "tests/outside/inside"


def run(place: Place) -> Results:
    if place.native:
        return {"jobs": (SKIPPED, "shares and UCX's CUDA runtime need rgpu")}
    home = place.conda("conda", "openmpi ==5.0.11", "ucx ==1.22.0", "cuda-version 12.*")
    toolkit = subprocess.check_output([ROOT / "deploy/find-cuda"], text=True).strip()
    nvcc = [f"{toolkit}/bin/nvcc", "-cudart=shared", "-arch=compute_75", INSIDE / "mpi_ranks.cu"]
    nvcc += [f"-I{home}/include", f"-L{home}/lib", f"-Xlinker=-rpath={home}/lib", "-lmpi"]
    nvcc += [f"-L{ROOT}/build/lib/rgpu/link", "-lcuda"]
    place.call([*nvcc, "-o", "mpi_ranks"])
    place.call([*nvcc, "-o", "mpi_ranks.so", "-shared", "-Xcompiler=-fPIC"])
    return place.run_own_tests(
        [INSIDE / "mpi_jobs.py", "-k", place.pattern],
        MPI_HOME=str(home),
        MPI_RANKS=str(place.folder / "mpi_ranks"),
    )
