"""Matplotlib pictures. Each function draws on `ax`, or on a new figure of a fitting size, and returns it."""

from subsetopt.report.plots.canvas import label as label
from subsetopt.report.plots.canvas import labels as labels
from subsetopt.report.plots.diagnostics import plot_calibration as plot_calibration
from subsetopt.report.plots.diagnostics import plot_residuals as plot_residuals
from subsetopt.report.plots.diagnostics import plot_survival as plot_survival
from subsetopt.report.plots.effects import plot_effects as plot_effects
from subsetopt.report.plots.models import plot_intervals as plot_intervals
from subsetopt.report.plots.models import plot_model as plot_model
from subsetopt.report.plots.models import plot_stability as plot_stability
from subsetopt.report.plots.rivals import plot_rivals as plot_rivals
from subsetopt.report.plots.searches import plot_coefficients as plot_coefficients
from subsetopt.report.plots.searches import plot_comparison as plot_comparison
from subsetopt.report.plots.searches import plot_history as plot_history
from subsetopt.report.plots.searches import plot_inclusion as plot_inclusion
from subsetopt.report.plots.searches import plot_tuning as plot_tuning
