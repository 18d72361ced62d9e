"""Statistics on a study's tables. Two sides of one person never count as two people."""
