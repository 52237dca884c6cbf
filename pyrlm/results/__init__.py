"""The frozen records that fits return."""
