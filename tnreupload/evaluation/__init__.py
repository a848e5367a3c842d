"""Evaluation of generated states against held-out states."""

from .metrics import evaluate
from .report import Comparison, Report

__all__ = ["Comparison", "Report", "evaluate"]
