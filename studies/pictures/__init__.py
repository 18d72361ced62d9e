"""Pictures of jaws and joints, and plots of a cohort. None needs a display or a graphics driver."""
