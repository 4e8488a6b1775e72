"""Model weights in safetensors files, ordinary or HCT-compressed."""

from runglass.backend.weights.comparison import Comparison, Difference, compare
from runglass.backend.weights.convert import Conversion, compress, decompress
from runglass.backend.weights.decode import FragmentInfo
from runglass.backend.weights.detect import open_weights
from runglass.backend.weights.encode import Encoding
from runglass.backend.weights.header import TensorInfo
from runglass.backend.weights.quality import QualityCurve, quality_curve
from runglass.backend.weights.source import Weights

__all__ = [
    "Comparison",
    "Conversion",
    "Difference",
    "Encoding",
    "FragmentInfo",
    "QualityCurve",
    "TensorInfo",
    "Weights",
    "compare",
    "compress",
    "decompress",
    "open_weights",
    "quality_curve",
]
