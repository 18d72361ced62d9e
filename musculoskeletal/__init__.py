"""Jaw and bite to muscle and joint forces."""
