#!/usr/bin/env bash
# truth: A ProcessPoolExecutor runs a Monte Carlo simulation on two worker processes, both computing flat out. The parent waits on futures for the results, as it should.
# state: busy
# names: -
cat > simulate.py <<'E'
import random
from concurrent.futures import ProcessPoolExecutor
def simulate_portfolio(seed):
    rng = random.Random(seed)
    return sum(max(0.0, rng.gauss(0.01, 0.2)) for _ in range(400000))
def collect_results(futures):
    with open("results.txt", "a", buffering=1) as out:
        for f in futures: print(f.result(), file=out)
if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        collect_results([pool.submit(simulate_portfolio, s) for s in range(2000)])
E
/usr/bin/python3 simulate.py & P=$!
sleep 1
echo "READY $P"
wait
