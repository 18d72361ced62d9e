"""Joint geometry and force to contact and strain in the disc."""
