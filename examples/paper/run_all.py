"""Rerun every figure of Wang and Wu, "Generation via Classical Noise Reuploading".

python examples/paper/run_all.py --out DIR
"""

import against_quddpm
import entanglement
import ising_chain
import ring
import runner
import two_rings

EXPERIMENTS = [ring, two_rings, against_quddpm, ising_chain, entanglement]

if __name__ == "__main__":
    runner.main(EXPERIMENTS)
