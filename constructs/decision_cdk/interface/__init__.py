"""What an endpoint offers to an app, whether it is deployed there or imported."""
