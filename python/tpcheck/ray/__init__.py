"""`fuzz` and `audit` on a Ray cluster. They split into tasks, and return one report like that of the plain calls."""

try:
    from .commands import audit, fuzz
except ModuleNotFoundError as error:
    if error.name != "ray":
        raise
    raise ModuleNotFoundError("tpcheck.ray needs Ray: pip install 'tpcheck[ray]'", name="ray") from None

__all__ = ["audit", "fuzz"]
