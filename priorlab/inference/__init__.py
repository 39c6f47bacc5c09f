"""Running a text model: loading it safely, then batching, device and precision."""
