"""Simulation studies: designs, metrics, a runner that survives being killed, and a report."""

from subsetopt.studies.plots import plot_metric, plot_profile
from subsetopt.studies.runner import run_study
from subsetopt.studies.simulation import Setting
from subsetopt.studies.spec import Method, Study, load_study, presets

__all__ = ["Method", "Setting", "Study", "load_study", "plot_metric", "plot_profile", "presets", "run_study"]
