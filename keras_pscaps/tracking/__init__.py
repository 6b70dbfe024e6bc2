"""Following objects through a clip, and counting them at lines and in zones."""
