"""The one timeline: lanes of events and plots of long series, on one zoomable axis."""
