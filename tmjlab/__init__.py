"""What every package shares, and no science: errors, settings, users' tables, progress, devices and safe writing."""

__version__ = "0.3.0"
