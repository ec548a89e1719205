"""Export formats: a registry, and one module per format."""

from ebm_engine.formats.exports.registry import export

__all__ = ["export"]
