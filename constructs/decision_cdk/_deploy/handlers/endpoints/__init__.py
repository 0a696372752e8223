"""The custom resources that look after an endpoint's logs and autoscaling."""
