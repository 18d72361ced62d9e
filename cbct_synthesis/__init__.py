"""CBCT to slices of the joint, and a generative model of them whose samples can be shared."""
