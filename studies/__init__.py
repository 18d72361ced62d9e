"""Cohorts, the pipeline, statistics, the report and the command line."""
