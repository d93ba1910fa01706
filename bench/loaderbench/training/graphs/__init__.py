"""Node classification with the trainer. It needs the `graph` extra."""

from loaderbench.training.graphs.features import normalised
from loaderbench.training.graphs.injection import Injection
from loaderbench.training.graphs.pseudo_labels import add_pseudo_labels
from loaderbench.training.graphs.sampling import Clusters, FullGraph, Neighbours
from loaderbench.training.graphs.task import GraphTask

__all__ = ["Clusters", "FullGraph", "GraphTask", "Injection", "Neighbours", "add_pseudo_labels", "normalised"]
