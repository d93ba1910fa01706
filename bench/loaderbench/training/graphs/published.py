"""Published test accuracy on the public splits, and the bounds that follow from it."""

# GCN: Kipf and Welling, then CogDL. GraphSAGE: CogDL.
PUBLISHED = {
    ("gcn", "cora"): (0.815, 0.823),
    ("gcn", "citeseer"): (0.703, 0.714),
    ("graphsage", "cora"): (0.801,),
    ("graphsage", "citeseer"): (0.662,),
}
MARGIN = 0.01
LEAST_SEEDS = 10  # one seed strays by about the margin


def published_bounds(model: str, graph: str, seeds: int) -> dict[str, float]:
    """`at_least` and `at_most` for a mean over so many seeds. A range bounds both sides, and a single figure one."""
    figures = PUBLISHED.get((model, graph.lower()), ())
    if not figures or seeds < LEAST_SEEDS:
        return {}
    above = {"at_most": round(max(figures) + MARGIN, 3)} if len(figures) > 1 else {}
    return {"at_least": round(min(figures) - MARGIN, 3), **above}
