"""Speed as a ratio to a peer, side by side in one process. Run it on a quiet machine.

python bench/run.py [deep_shap grad_cam integrated_gradients separability tables memory training]
"""

import sys

import explainers
import memory
import separability
import tables
import training

BENCHMARKS = {
    "deep_shap": explainers.deep_shap,  # first, so that its peak memory is its own
    "grad_cam": explainers.grad_cam,
    "integrated_gradients": explainers.integrated_gradients,
    "separability": separability.run,
    "tables": tables.run,
    "memory": memory.run,
    "training": training.run,  # last, as it changes the allocator
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
