"""The code and the machine that a run was made with, as a record holds them."""

from loaderbench.results.facts import PACKAGE, environment_facts, git, hardware_facts, package_versions
from loaderbench.results.record import Environment, Hardware

__all__ = ["PACKAGE", "describe_environment", "describe_hardware", "git", "package_versions"]


def describe_environment(device: str = "cpu") -> Environment:
    return Environment(**environment_facts(device))


def describe_hardware(device: str = "cpu") -> Hardware:
    return Hardware(**hardware_facts(device))
