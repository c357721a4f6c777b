# Chooses between the real driver and the simulated one. Needs BUILD, as an absolute path.

# Nobody's own settings reach a test, a demonstration or a measurement.
unset "${!CUDAFIX_@}" "${!SIM_@}"
PYTHON=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')
export PYTHON

has_gpu() {
    "$PYTHON" -c 'import ctypes; exit(ctypes.CDLL("libcuda.so.1").cuInit(0) != 0)' 2>/dev/null
}

use_simulated_driver() {
    export LD_LIBRARY_PATH=$BUILD/tests/sim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# choose_driver SCRATCH_FOLDER: sets DRIVER to real or simulated.
choose_driver() {
    export DRIVER=real
    has_gpu && return
    export DRIVER=simulated SIM_CARD=$1/card
    use_simulated_driver
}
