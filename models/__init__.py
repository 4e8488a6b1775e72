"""Qt item models, selections, and the threads that call the backend."""
