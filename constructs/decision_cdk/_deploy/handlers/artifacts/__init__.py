"""The custom resources that stage weights and build images."""
