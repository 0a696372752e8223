"""Says what a deploy would do, for `decisions plan`. It compares templates, and changes nothing."""
