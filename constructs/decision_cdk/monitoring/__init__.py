"""An endpoint's alarms and its dashboard."""
