"""What a seed covered, counted from the outside log, and the total of several seeds."""

from collections import Counter, defaultdict

from benchmarks.chaos.judge import CHECKS, cause, ending, violations


def summarise(log):
    runs, faults = defaultdict(Counter), defaultdict(Counter)
    for order in log("order"):
        undos = sum("reverses" in entry for entry in log.ledger(order["run"]))
        writes = len(log.ledger(order["run"])) - undos
        runs[order["agent"]].update(
            {"runs": 1, ending(log, order)["status"]: 1, "writes": writes, "undos": undos}
        )
    spans = [(order["at"], ending(log, order)["at"]) for order in log("order")]
    returned = {line["id"]: line["at"] for line in log("returned")}
    acts = Counter(line["act"] for line in log("act"))
    for fault in log("fault"):
        if fault.get("is_remedy"):
            acts["deploy for a paused run"] += 1
            continue
        faults[fault["fault"]].update(
            {
                "faults": 1,
                "with runs open": int(
                    any(start <= fault["at"] and end >= fault["began"] for start, end in spans)
                ),
                "hit a call in flight": int(_hit_call(log, fault, returned)),
            }
        )
    found = {check: [] for check in CHECKS}
    for check, run, how in violations(log):
        found[check].append({"run": run, "how": how})
    return {
        "runs": runs,
        "faults": faults,
        "acts": acts,
        "pauses": Counter(cause(line["reason"]) for line in log("paused")),
        "failures": Counter(cause(line["reason"]) for line in log("ended") if line["status"] == "failed"),
        "violations": found,
    }


def _hit_call(log, fault, returned):
    """Whether it met a call of the model, the bank or a middleware. The log sees no other work."""
    began, ended = fault["began"], fault["at"]
    if fault["fault"].startswith("model"):
        return any(began <= line["at"] <= ended for line in log("broken"))
    if "worker" in fault:
        own = (call for call in log("called") if call["pid"] == fault["worker"])
        return any(call["at"] <= began < returned.get(call["id"], float("inf")) for call in own)
    return any(
        call["at"] <= ended and returned.get(call["id"], call["at"]) >= began for call in log("called")
    )


def total(results):
    """Numbers are added and lists joined, at any depth."""
    if not isinstance(results[0], dict):
        return sum(results[1:], results[0])
    keys = dict.fromkeys(key for result in results for key in result)
    return {key: total([result[key] for result in results if key in result]) for key in keys}


def render(result):
    runs, faults = (total([{}, *result[name].values()]) for name in ("runs", "faults"))
    cpu = sum(result["cpu"].values())
    parts = ", ".join(f"{name} {seconds:.0f}" for name, seconds in result["cpu"].items())
    return "\n\n".join(
        [
            _table("Kind of run", {**dict(sorted(result["runs"].items())), "all": runs}),
            _table("Kind of fault", {**dict(sorted(result["faults"].items())), "all": faults}),
            *(
                _table(name.capitalize(), {key: {"times": n} for key, n in sorted(result[name].items())})
                for name in ("acts", "pauses", "failures")
            ),
            _table(
                "Check", {check: {"violations": len(found)} for check, found in result["violations"].items()}
            ),
            f"Seeds: {', '.join(result['seeds'])}.\n"
            f"Histories cut by continue-as-new: {result['continued']}.\n"
            f"CPU: {cpu:.0f} s ({parts}), or {cpu / runs['runs']:.2f} s a run, faults included. "
            f"The seeds' elapsed times add up to {result['seconds']:.0f} s.",
        ]
    )


def _table(title, rows):
    columns = list(dict.fromkeys(column for row in reversed(rows.values()) for column in row))
    width = max(map(len, [title, *rows]))
    lines = [f"{title:{width}}" + "".join(f"  {column:>6}" for column in columns)]
    for name, row in rows.items():
        lines.append(f"{name:{width}}" + "".join(f"  {row.get(c, 0):>{max(len(c), 6)}}" for c in columns))
    return "\n".join(lines)
