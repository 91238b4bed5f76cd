"""The failures that a person is told about in one line."""


class FlipstreamError(Exception):
    """Something a person must put right. The message says what, and how."""


class SettingError(FlipstreamError, ValueError):
    """A value that is not allowed: a usage error."""
