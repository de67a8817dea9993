"""From a PyTorch module to gsyn: a tape of its calls, a graph of layers, and the parts that gsyn computes."""
