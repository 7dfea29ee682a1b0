"""Two models as graphs of numbered vertices: the proof that they are the same, or else a matching."""
