"""Checks that a trace is valid, and then each condition: check_trace.py TRACE [CONDITION...].

A condition is a Python expression over header, findings (by id), calls, summary and named(fn).
"""

import json
import sys
from collections import Counter
from pathlib import Path

CALL_KEYS = {"type", "fn", "tid", "args"}
FINDING_KEYS = {"type", "id", "fn", "outcome", "count", "t_ns", "message", "advice", "evidence"}


def parse_int(digits):
    assert abs(int(digits)) <= 2**53, f"{digits} should be a string"
    return int(digits)


def read(path):
    text = path.read_text(encoding="utf-8")
    assert text.endswith("\n")
    lines = [json.loads(line, parse_int=parse_int) for line in text[:-1].split("\n")]
    assert all(next(iter(line)) == "type" for line in lines)
    header, *middle, summary = lines
    assert (header["type"], header["format"], summary["type"]) == ("header", 1, "summary")
    assert {"version", "program", "pid", "host", "start", "run", "limits"} <= header.keys()
    findings = [line for line in middle if line["type"] == "finding"]
    calls = [line for line in middle if line["type"] == "call"]
    assert all(line.keys() >= FINDING_KEYS for line in findings)
    assert all(c.keys() >= CALL_KEYS and ("result" in c) != ("in_flight" in c) for c in calls)

    assert len(calls) + summary["dropped"] == summary["calls"]
    made = {name: row["calls"] for name, row in summary["functions"].items()}
    assert sum(made.values()) == summary["calls"]
    assert all(count <= made[name] for name, count in Counter(c["fn"] for c in calls).items())
    latest = {}
    for call in calls:
        if "t_ns" in call:
            assert int(call["t_ns"]) >= latest.get(call["tid"], 0), f"out of order: {call}"
            latest[call["tid"]] = int(call["t_ns"])
    return header, findings, calls, summary


def main():
    header, findings, calls, summary = read(Path(sys.argv[1]))
    names = {
        "header": header,
        "findings": {finding["id"]: finding for finding in findings},
        "calls": calls,
        "summary": summary,
        "named": lambda name: [call for call in calls if call["fn"] == name],
    }
    for condition in sys.argv[2:]:
        if not eval(condition, names):
            lines = [*findings, *calls[-12:], summary]
            sys.exit("\n".join([f"not true: {condition}", *map(json.dumps, lines)]))


main()
