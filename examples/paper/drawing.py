"""The colours and drawing functions that the figures share."""

import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from mpl_toolkits.mplot3d import Axes3D

import tnreupload as tnr
from training import DEFAULT, PAPER

COLORS = {PAPER: "#00798c", DEFAULT: "#d1495b"}
GRAY, AMBER, VIOLET = "#8c96a3", "#d98e04", "#5f4b8b"


def create_figure(title: str, width: float, height: float) -> Figure:
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title)
    return figure


def add_legend(figure: Figure, column_count: int) -> None:
    """Add a legend under the panels, with one entry for each distinct label."""
    handles = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=column_count, frameon=False
    )


def compute_bloch_vectors(states: tnr.Ensemble) -> Float[np.ndarray, "3 state"]:
    return np.array([states.expectation(pauli) for pauli in "XYZ"])


def add_bloch_sphere(figure: Figure, subplot: SubplotSpec, title: str, ring_axes: str) -> Axes3D:
    """Add a sphere, with the ideal ring perpendicular to each axis in `ring_axes`."""
    axes = figure.add_subplot(subplot, projection="3d", computed_zorder=False)
    azimuth, polar = np.meshgrid(np.linspace(0, 2 * np.pi, 49), np.linspace(0, np.pi, 25))
    surface = np.cos(azimuth) * np.sin(polar), np.sin(azimuth) * np.sin(polar), np.cos(polar)
    axes.plot_wireframe(*surface, rstride=4, cstride=4, color="#dfe3e8", lw=0.5)
    for axis, direction in zip("XYZ", np.eye(3), strict=True):
        axes.plot(*np.outer(direction, [0, 1.15]), color=GRAY, lw=0.7)
        axes.text(*1.3 * direction, axis, ha="center", va="center")
    for axis in ring_axes:
        ideal = compute_bloch_vectors(tnr.datasets.ring(200, axis=axis, sampling="quantiles"))
        axes.plot(*ideal, color="black", lw=0.6, zorder=5, label="ideal ring")
    axes.set_title(title, pad=14)
    axes.set(xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 1))
    axes.set_box_aspect((1, 1, 1), zoom=1.3)
    axes.view_init(elev=20, azim=55)
    axes.set_axis_off()
    return axes
