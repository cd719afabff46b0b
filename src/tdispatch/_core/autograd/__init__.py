"""The graph: recording calls, keeping saved values and views right, and the backward pass."""
