"""Every setting, the presets, and settings.ini."""
