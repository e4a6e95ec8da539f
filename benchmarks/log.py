"""What the decision log costs `cwcf serve` in speed and memory, and what `kill -9` loses.

    python benchmarks/log.py POLICY ROWS [--parts rate,memory,kill] [--explore SHARE] [--cases N]

ROWS is a complete Parquet table. Its last 500 rows are replayed, each time under a new id.

rate    64 clients take cases through a round at a time. A service with the log, and one without,
        share a core and take turns. Linux only.
memory  Finished cases are sent 1,000 at a time, and the service's resident memory is read.
kill    Four clients send cases until the service is killed, at a random moment, ten times.
"""

import argparse
import http.client
import itertools
import json
import os
import random
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pandas as pd
from service import answers_of, load, server

from cwcf_ray import DecisionLog, Policy
from cwcf_ray.data.log.reading import read_log
from cwcf_ray.data.prepare.new_rows import read_values
from cwcf_ray.serving.log.exploration import is_drawn

CORES = sorted(os.sched_getaffinity(0))


def serve(policy, *options):
    return server(CORES[0], "-m", "cwcf_ray", "serve", policy.source, "--port", "0", *options)


def requests(case, case_id, answers):
    values = {}
    yield {"id": case_id, "values": {}}
    while wanted := case.next_features:
        for name in wanted:
            case.give(name, answers[name])
            values[name] = answers[name]
        yield {"id": case_id, "values": dict(values)}


def post(connection, path, content):
    connection.request("POST", path, json.dumps(content).encode())
    response = connection.getresponse()
    reply = json.load(response)
    assert response.status == 200, reply
    return reply


def rate(policy, rows, folder, options):
    """Cases a second, as an explored case takes fewer requests."""
    with DecisionLog(policy, folder / "unused", explore=1) as log:
        explored = [list(requests(log.start(id=0), 0, row)) for row in rows]
    usual, numbers = [list(requests(policy.start(), 0, row)) for row in rows], itertools.count()

    def turn(service, share):
        bodies, cases = [], 0
        # More than it can answer in a turn, so that no id comes twice.
        while len(bodies) < 10_000 * options.seconds:
            number, cases = next(numbers), cases + 1
            own = (explored if is_drawn(str(number), share) else usual)[number % len(rows)]
            bodies += [json.dumps(each | {"id": number}) for each in own]
        rates = load(*service, bodies, options.seconds, statuses)
        return [each * cases / len(bodies) for each in rates]

    shares, statuses = (0, 0, options.explore), Counter()
    with (
        serve(policy) as plain,
        serve(policy, "--log", folder / "a") as logging,
        serve(policy, "--log", folder / "b", "--explore", str(options.explore)) as exploring,
    ):
        os.sched_setaffinity(0, {CORES[-1]})
        services = plain, logging, exploring
        turns = [list(map(turn, services, shares)) for _ in range(options.turns)]
        os.sched_setaffinity(0, CORES)
    for (which, name), (at, unit) in itertools.product(
        ((1, "--log"), (2, f"--log --explore {options.explore}")),
        enumerate(("second", "CPU second")),
    ):
        ratios = [each[which][at] / each[0][at] for each in turns]
        low, middle, high = statistics.quantiles(ratios, n=4)
        without = statistics.median(each[0][at] for each in turns)
        print(
            f"Cases a {unit} with {name}: {middle:.2f} (quartiles {low:.2f} to {high:.2f}) "
            f"of the {without:,.0f} without"
        )
    print(f"Statuses: {dict(statuses)}. Logged: {len(read_log(folder / 'a')):,} cases")


def memory(policy, rows, folder, options):
    with serve(policy, "--log", folder, "--explore", str(options.explore)) as (process, port):
        usual = [list(requests(policy.start(), 0, row))[-1]["values"] for row in rows]
        for start in range(0, options.cases, 1000):
            cases = [
                {
                    "id": n,
                    "values": (rows if is_drawn(str(n), options.explore) else usual)[n % len(rows)],
                }
                for n in range(start, start + 1000)
            ]
            post(http.client.HTTPConnection("127.0.0.1", port), "/batch", {"cases": cases})
            if (start + 1000) % (options.cases // 10) == 0:
                megabytes = process.memory_info().rss / 1e6
                print(f"After {start + 1000:,} cases: {megabytes:.1f} MB", flush=True)
    size, started = sum(file.stat().st_size for file in folder.glob("*.jsonl")), time.process_time()
    log = read_log(folder)
    print(f"The log has {len(log):,} cases, of {size / len(log):.0f} bytes each")
    print(f"Seconds of CPU to read it: {time.process_time() - started:.0f}")


def kill(policy, rows, folder, _):
    numbers, answered = itertools.count(), set()

    def send(port):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        with suppress(OSError, http.client.HTTPException, ValueError):
            for number in numbers:
                post(connection, "/decide", {"id": number, "values": rows[number % len(rows)]})
                answered.add(str(number))

    for seed in range(10):
        with ThreadPoolExecutor(4) as pool, serve(policy, "--log", folder) as (process, port):
            sent = pool.map(send, [port] * 4)
            time.sleep(random.Random(seed).uniform(1, 2))
            process.kill()
            list(sent)
    log = read_log(folder)
    lacking = answered - set(log.cases["id"].to_pylist())
    print(f"Of {len(answered):,} cases answered, the log lacks {len(lacking)}. Notes: {log.notes}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy")
    parser.add_argument("rows")
    parser.add_argument("--parts", default="rate,memory,kill")
    parser.add_argument("--explore", type=float, default=0.05)
    parser.add_argument("--cases", type=int, default=1_000_000, help="A multiple of 10,000.")
    parser.add_argument("--seconds", type=float, default=1, help="For each turn.")
    parser.add_argument("--turns", type=int, default=15)
    options = parser.parse_args()

    policy = Policy.load(options.policy)
    values = read_values(pd.read_parquet(options.rows).tail(500), policy.agent.spec.schema)
    rows = [answers_of(policy, row) for row in values]
    for part in options.parts.split(","):
        with tempfile.TemporaryDirectory() as folder:
            {"rate": rate, "memory": memory, "kill": kill}[part](
                policy, rows, Path(folder), options
            )


if __name__ == "__main__":
    main()
