"""All that the bundled notebooks need besides `lb`, as one import: contenders, timing, records, checkpoints, figures.

Names load on first use, so that no notebook's memory figures include what only another one needs.
"""

import warnings
from importlib import import_module
from typing import Any

import matplotlib.pyplot  # noqa: F401  # every notebook draws, and its peak memory counts this

with warnings.catch_warnings(action="ignore"):  # tqdm advises on ipywidgets, in red, when ignite or PyG imports this
    import tqdm.autonotebook  # noqa: F401
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")  # PyG calls it when it is imported

_NAMES = {
    "loaderbench.bookkeeping.conclusions": "show_cases show_speeds training_speed",
    "loaderbench.bookkeeping.runs": "seed_rank show_alone show_profile training_job",
    "loaderbench.contenders": "make_contender",
    "loaderbench.contenders.contender": "Job Storage UnsupportedError",
    "loaderbench.contenders.ffcv.ordering": "ffcv_loader write_in_order",
    "loaderbench.contenders.locking": "can_lock replaying_loader",
    "loaderbench.arguments": "whole_number",
    "loaderbench.data.fingerprint": "fingerprint",
    "loaderbench.measuring.alone": "Effort measure_alone",
    "loaderbench.measuring.first_and_later": "measure_first_and_later",
    "loaderbench.measuring.graph_peers": "measure_where_installed",
    "loaderbench.measuring.ids": "measure_ids",
    "loaderbench.measuring.locking": "cost_metrics measure_locking",
    "loaderbench.measuring.paired": "measure_beside_replay",
    "loaderbench.measuring.power_law": "power_law_edges",
    "loaderbench.measuring.scripts.training": "script_splits",
    "loaderbench.measuring.studies": "study_workloads",
    "loaderbench.measuring.unavailable": "unavailable_recorded",
    "loaderbench.measuring.workload": "measure_workload select",
    "loaderbench.models": "build_model",
    "loaderbench.models.embedding": "build_embedder with_head",
    "loaderbench.models.graph": "build_graph_model",
    "loaderbench.models.imagenet": "build_photo_model",
    "loaderbench.models.lenet": "lenet",
    "loaderbench.own.data": "describe_tensors gives_tensors open_splits validation_transform",
    "loaderbench.own.fingerprint": "data_fingerprint",
    "loaderbench.parallel.replica": "distribute share_buffers",
    "loaderbench.results.record": "Curve Metric",
    "loaderbench.results.recording": "save_record",
    "loaderbench.system.disturbance": "Watch",
    "loaderbench.system.machine": "cores",
    "loaderbench.training.augmentations": "build_transform describe_images",
    "loaderbench.training.checkpoints": "Checkpoints measuring_setup",
    "loaderbench.training.embedding": "pair_auc show_embedding",
    "loaderbench.training.evaluation": "evaluated evaluation_step fixed_sample fixed_subset",
    "loaderbench.training.figures": "show_bars show_batch show_curves show_gaps show_orders show_panels",
    "loaderbench.training.graphs.published": "PUBLISHED published_bounds",
    "loaderbench.training.graphs.sampling": "choose_sampling stock_ids",
    "loaderbench.training.history": "History",
    "loaderbench.training.imagenet": "MEAN RATE_A_SAMPLE STD ImageNetRecipe",
    "loaderbench.training.optimizer_step": "optimizer_step",
    "loaderbench.training.optimizers": "build_optimizer",
    "loaderbench.training.placement": "Placement",
    "loaderbench.training.recipes": "recipe_for",
    "loaderbench.training.reporting": "attach_progress_bar",
    "loaderbench.training.restart": "Restart",
    "loaderbench.training.variance_reduction.findings": "describe_ratio error_curve snapshot_metrics variance_curves",
    "loaderbench.training.variance_reduction.probe": "VarianceProbe",
}
MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(MODULES[name]), name)  # kept, since training steps look names up
    return globals()[name]


def __dir__() -> list[str]:
    return list(MODULES)
