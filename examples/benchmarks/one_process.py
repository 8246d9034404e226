"""Time one sampler on one workload in this process, printing a line of JSON for each call."""

import argparse
import json
import time
from functools import partial

import engines
import numpy as np
import workloads
from numpyro.diagnostics import effective_sample_size


def smallest_ess(draws):
    """Over the coefficients and their centred squares, on split chains."""
    smallest = np.inf
    for start in range(0, draws.shape[2], 200):
        halves = np.concatenate(np.split(draws[..., start : start + 200], 2, axis=1))
        for values in (halves, (halves - halves.mean(axis=(0, 1))) ** 2):
            sizes = effective_sample_size(values, bias=True)
            smallest = min(smallest, sizes[sizes > 0].min(initial=np.inf))
    return float(smallest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("engine", "workload"):
        parser.add_argument(name)
    for name in ("seed", "calls"):
        parser.add_argument(name, type=int)
    parser.add_argument("--cache")
    parser.add_argument("--patience", type=float, default=np.inf, help="stop after a longer call")
    given = parser.parse_args()
    prepare = engines.PEERS.get(given.engine, partial(engines.bayeslin, cache=given.cache))
    run = prepare(workloads.WORKLOADS[given.workload].kind)
    sets = workloads.load(given.workload, workloads.DATA_SETS)
    print(json.dumps({"ready": True}), flush=True)
    for call in range(given.calls):
        X, y = sets[call % len(sets)]
        began = time.perf_counter()
        draws = run(X, y, 100 * given.seed + call)
        seconds = time.perf_counter() - began
        draws = draws.reshape(*draws.shape[:2], -1)
        result = {"call": call, "engine": given.engine, "seconds": seconds}
        result["ess"] = smallest_ess(draws)
        result |= {"mean": draws.mean(axis=(0, 1)).tolist(), "sd": draws.std(axis=(0, 1)).tolist()}
        print(json.dumps(result), flush=True)
        del draws
        if seconds > given.patience:
            break


if __name__ == "__main__":
    main()
