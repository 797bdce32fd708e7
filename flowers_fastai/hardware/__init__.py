"""The device, its precision, its memory and its fastest arithmetic."""
