"""Sagittal MRI of generated joints, with their labels and mandibles. They are drawings, and no one's scans."""

from segmentation.generated.patient import GeneratedPatient, GeneratedScan, generate_patient

__all__ = ["GeneratedPatient", "GeneratedScan", "generate_patient"]
