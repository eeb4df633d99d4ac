"""Speed as a ratio to a peer, side by side in one process. Run it on a quiet machine.

python bench/run.py [grad_cam deep_shap integrated_gradients training separability tables memory]
"""

import sys

import explainers
import memory
import separability
import tables
import training

BENCHMARKS = {
    "grad_cam": explainers.grad_cam,
    "deep_shap": explainers.deep_shap,
    "integrated_gradients": explainers.integrated_gradients,
    "training": training.run,
    "separability": separability.run,
    "tables": tables.run,
    "memory": memory.run,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
