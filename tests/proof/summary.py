"""What the trials add up to."""

from statistics import median

from loaderbench.markdown import EMPTY, Bullets, Heading, table_of
from tests.proof.trials import MEASURES, SPEED_ALONE

CAUGHT = f"fail: {SPEED_ALONE}"
TITLES = {"busy": "With a competing job", "unchanged": "Unchanged", "slower": "With a slower loader"}


def tally(trials, baseline):
    """The truth is the baseline's winner, and the median ratio of the unchanged runs that were not disturbed."""
    busy, unchanged, slower = ([each for each in trials if each["kind"] == kind] for kind in TITLES)
    truth = {measure: _median_ratio(unchanged, measure) or baseline[measure]["ratio"][0] for measure in MEASURES}
    named = [(measure, each[measure]) for each in busy for measure in MEASURES if each[measure]["winner"]]
    slowed = _median_ratio(slower, "alone")
    counts = {
        "runs": {"busy": len(busy), "unchanged": len(unchanged), "slower": len(slower)},
        "true_ratio": truth,
        "wrong_winners": sum(_names_a_wrong_winner(each, baseline) for each in busy),
        "right_winners": sum(each["training"]["winner"] == baseline["training"]["winner"] for each in busy),
        "too_noisy": {
            kind: sum(any(each[measure]["noise"] for measure in MEASURES) for each in trials if each["kind"] == kind)
            for kind in TITLES
        },
        "busy_intervals": len(named),
        "busy_intervals_that_hold": sum(claim["ratio"][1] <= truth[name] <= claim["ratio"][2] for name, claim in named),
        "busy_alarms": sum(each["status"] != 0 for each in busy),
        "false_alarms": sum(each["status"] != 0 for each in unchanged),
        "caught": sum(CAUGHT in each["alarms"] for each in slower),
        "measured_slowdown": slowed and round(1 - slowed / truth["alone"], 3),
    }
    sound = not counts["wrong_winners"] and not counts["false_alarms"] and counts["caught"] >= 0.9 * len(slower)
    return counts | {"holds": sound}


def _names_a_wrong_winner(trial, baseline):
    return any(trial[measure]["winner"] not in (None, baseline[measure]["winner"]) for measure in MEASURES)


def _median_ratio(trials, measure):
    ratios = [each[measure]["ratio"][0] for each in trials if not each[measure]["noise"]]
    return round(median(ratios), 3) if ratios else None


def summary_blocks(proof):
    counts, environment = proof["counts"], proof["environment"]
    rounds = proof["rounds"]
    runs, truth, hardware = counts["runs"], counts["true_ratio"], environment["hardware"]
    slowdown = "an unknown share" if counts["measured_slowdown"] is None else f"{counts['measured_slowdown']:.1%}"
    results = {
        "busy": f"{counts['wrong_winners']} named a wrong winner, and {counts['right_winners']} the right one",
        "unchanged": f"{counts['false_alarms']} raised an alarm",
        "slower": f"{counts['caught']} were caught",
    }
    overview = [
        {"Runs": f"{title}: {runs[kind]}", "Result": results[kind], "Too noisy to tell": str(counts["too_noisy"][kind])}
        for kind, title in TITLES.items()
    ]
    blocks = [
        Heading("The benchmark under noise", 1),
        "The proof holds." if counts["holds"] else "The proof does not hold.",
        table_of(overview, labels=2),
        Bullets(
            [
                f"Each run is {proof['command']}, checked against a baseline of {rounds['baseline']} rounds. Those "
                f"with a competing job have {rounds['busy']}, and the others {rounds['unchanged']}.",
                f"Undisturbed, tensorized is {truth['training']:.3g}x as fast as stock in training, and "
                f"{truth['alone']:.3g}x alone. With the competing job, {counts['busy_intervals_that_hold']} of the "
                f"{counts['busy_intervals']} intervals that were claimed hold those ratios, and check raised "
                f"{counts['busy_alarms']} alarms.",
                "The competing job takes from one core to all, for 0.5 to 4 s, after pauses of 1 to 10 s.",
                f"The slower loader takes a quarter longer for each epoch. It lost {slowdown} of its speed alone.",
                f"{hardware['cpu']}, {hardware['cores']} cores, {hardware['system']}. "
                f"Commit {(environment['commit'] or 'unknown')[:10]}{', modified' * environment['modified']}.",
            ]
        ),
    ]
    for kind, title in TITLES.items():
        blocks += [Heading(title), table_of([_row(each) for each in proof["trials"] if each["kind"] == kind], labels=5)]
    return blocks


def _row(trial):
    return {
        "Run": str(trial["number"]),
        "In training, over stock": _claim(trial["training"]),
        "Alone, over stock": _claim(trial["alone"]),
        "Check": f"status {trial['status']}; speed alone: {trial['speed_alone']}",
        "Alarms": "; ".join(trial["alarms"]) or EMPTY,
    }


def _claim(claim):
    return f"too noisy: {claim['noise']}" if claim["noise"] else "{:.3g}x ({:.3g} to {:.3g})".format(*claim["ratio"])
