"""`--run`: judging two models by their outputs, and finding the node that changed them."""

from mldiff_plugins.onnx.run.behaviour import judge_behaviour

__all__ = ["judge_behaviour"]
