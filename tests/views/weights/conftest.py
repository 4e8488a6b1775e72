from tests.backend.weights.conftest import compressed, decoded, original, sample_paths

__all__ = ["compressed", "decoded", "original", "sample_paths"]
