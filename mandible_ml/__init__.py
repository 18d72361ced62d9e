"""Voxels to risk score, saliency and risk regions."""
