"""MRI to a mask of the disc, its position and its surface."""
