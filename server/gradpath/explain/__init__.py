"""Hover text, inlay hints and the gradient map. All of it reads finished runs and changes nothing in them."""

from gradpath.explain.drawing import draw
from gradpath.explain.hovers import hover
from gradpath.explain.inlays import hints
from gradpath.explain.maps import gradient_map

__all__ = ["draw", "gradient_map", "hints", "hover"]
