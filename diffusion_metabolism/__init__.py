"""Disc, contact and strain to oxygen, glucose, lactate and ATP."""
