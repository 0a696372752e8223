"""What runs during a deploy: custom resources, builds, and the settings that they follow."""
